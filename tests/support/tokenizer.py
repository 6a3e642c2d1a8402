"""A real tokenizer, as the judge of sizes. It shares nothing with the product's estimate."""

from functools import cache, lru_cache

import tiktoken


@cache
def encoding():
    return tiktoken.get_encoding("o200k_base")


@lru_cache(maxsize=200_000)
def true_tokens(text):
    # In pieces, because the tokenizer takes quadratic time on one unbroken run.
    pieces = (text[at : at + 20_000] for at in range(0, len(text), 20_000))
    return sum(len(encoding().encode_ordinary(piece)) for piece in pieces)
