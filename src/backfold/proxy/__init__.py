"""Compaction between any client and its provider.

`exchange` follows one request to the end of its reply and does no I/O of its own. `server` and
`transport` each give it a `Link`: one over the network, one inside the client's process.
"""
