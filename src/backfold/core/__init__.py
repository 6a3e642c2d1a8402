"""The pure core: no I/O, and nothing but the standard library."""
