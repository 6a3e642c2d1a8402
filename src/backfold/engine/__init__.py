"""The step, run against a store: what the library, the commands and the proxy all share."""
