"""How much Backfold accepts. Each limit is far above real use; `docs/limits.md` lists them."""

MAX_BODY_BYTES = 256 * 2**20
"""A request body or a file, after decompression."""
MAX_DEPTH = 200
"""Levels of nesting in one message."""
MAX_MESSAGES = 200_000
MAX_QUERY_CHARS = 1_000
MAX_HITS = 1_000
MAX_PAGE_CHARS = 20_000
"""What one call of the recall tool returns."""
