"""Reading a provider's refusal: would a smaller request pass, and what is the true limit?

The status decides little: overflows come as 200, 400, 413, 422 and 500. So the rules are about
wording. First rule out what only looks like an overflow, then look for "the input" beside "too
much", then pick out whichever numbers the message gives.
"""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["overflow", "too_large", "bound_reasoning", "other"]
"""`overflow`: past a token limit for one request. `too_large`: a smaller request would pass, but
that says nothing about the window. `bound_reasoning`: signed reasoning no longer matches."""

MAX_ERROR_CHARS = 8_000


@dataclass(frozen=True, slots=True)
class Refusal:
    kind: Kind
    limit: int | None = None
    requested: int | None = None
    """The input, plus `output` where the message counts both."""
    output: int | None = None
    lower_bound: bool = False
    """The server stopped counting at the limit."""

    @property
    def input(self) -> int | None:
        """The true size of the refused input, if the message gives it."""
        if self.requested is None or self.lower_bound:
            return None
        return self.requested - (self.output or 0)


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns).replace("#", r"(?<![\w.-])(\d{1,10})\b"))


_NEAR = r"[^.\"]{0,60}?"
"""Within one sentence, and within one JSON string."""
_RATE = _any(
    r"rate.?limit", r"\bper (?:min|hour|day)", r"\btp[md]\b", "quota", "throttl", "credits"
)
_ALONE_PAST_RATE = _any("request too large")
_BYTES = _any(
    r"(?:request|payload|entity|body)[ _](?:body |is )?too[ _]large",
    rf"(?:request|payload|body){_NEAR}exceeds{_NEAR}(?:size|bytes)",
    r"(?:messages|input)\[\d+\][^:]{0,60}: string too long",
    r"too (?:many|much) (?:images|media)",
)
_BOUND = _any(
    r"bound to a different",
    r"invalid .?signature.? in .?thinking",
    r"invalid_encrypted_content",
    r"required (?:following item|.reasoning. item)",
    r"(?:corrupted|invalid) thought.?signature",
)
_SUBJECT = (
    r"(?:context|prompt|inputs?|messages?|request(?:ed)?(?: token count| tokens)?|total tokens)"
)
_OVERFLOW = _any(
    r"context.?(?:length|window|size|limit).?(?:exceeded|error|overflow)",
    r"(?:prompt|input)_tokens_exceeded|tokens?_limit_(?:reached|exceeded)",
    r"maximum (?:context|prompt|input|sequence|model) (?:length|size|window)",
    rf"\b{_SUBJECT}\b{_NEAR}\btoo (?:long|many tokens)",
    rf"\b{_SUBJECT}\b{_NEAR}\bexceed{_NEAR}(?:context|token|window)",
    rf"\b(?:input|prompt) (?:token|length){_NEAR}(?:exceed|only supports|should be|must be)",
    rf"(?:exceed\w{{0,3}}|(?:longer|greater|larger|more) than|overflows?){_NEAR}context",
    rf"context (?:length|size|window){_NEAR}(?:exceed|not enough|is full|too small)",
    rf"\binputs?\W{{0,2}}tokens{_NEAR}must be",
    r"reduce the length of the (?:messages|input|prompt)",
    r"too many (?:input |prompt )?tokens|token limit exceeded|\bn_ctx\b",
    r"max_tokens must be at least 1, got -",  # The server subtracted the input from the window.
)
_OUTPUT_ALONE = _any(r"maximum tokens you requested", r"string too long")

_LIMIT = _any(
    r"n_ctx\W{1,4}#",
    r"# maximum",
    r"\d \+ \d+ > #",
    r"\[1, #\]",
    r"(?:context|maximum \w+) (?:length|size|window)(?: is| of only| of|:)? \(?#",
    r"(?:limit|max size)(?: is| of|:)? #(?! \+)",
    r"tokens allowed \(#",
    r"(?:up to|<=|cannot exceed|maximum of) #",
)
_TOTAL = _any(r"total of (?:at least )?#", r"requested(?: about|:)? #(?! output)")
_INPUT = _any(
    r"(?:n_prompt_tokens|n_keep)\W{1,4}#",
    r"# \+ \d+ >",
    r"(?<!bound for )# `?inputs?`? tokens",
    r"(?:resulted in|contains|first) # tokens",
    r"(?:too long:|received|current length is|token count (?:is|of)) #",
    r"(?:token count|request|requested tokens|input length|input|prompt) \(#",
)
_OUTPUT = _any(
    r"# (?:tokens )?(?:in|for) the (?:completion|output)",
    r"# (?:output tokens|`?max_new_tokens)",
    r"\d \+ # >",
    r"max\w{0,20}tokens\W{0,2} is too large: #",
)


def classify(status: int | None, body: str) -> Refusal:
    """Read an error. `body` is its raw text: JSON, an event stream or prose."""
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", body[:MAX_ERROR_CHARS].lower())
    text = text.replace("\\u003e", ">").replace("\\u003c", "<")
    if _BOUND.search(text):
        return Refusal("bound_reasoning")
    if status == 429 or _RATE.search(text):
        return Refusal("too_large" if _ALONE_PAST_RATE.search(text) else "other")
    if _OVERFLOW.search(text) and not _OUTPUT_ALONE.search(text):
        return _with_numbers(text)
    return Refusal("too_large" if status == 413 or _BYTES.search(text) else "other")


def _with_numbers(text: str) -> Refusal:
    limit, output, requested = _number(_LIMIT, text), _number(_OUTPUT, text), _number(_TOTAL, text)
    if limit and output and output >= limit:
        return Refusal("other")  # Not even an empty input would pass.
    if requested is None and (given := _number(_INPUT, text)):
        requested = given + (output or 0)
    return Refusal("overflow", limit, requested, output, lower_bound="at least" in text)


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    match = pattern.search(text)
    return int(match[match.lastindex or 0]) if match else None


def classify_error(error: object) -> Refusal:
    """Read an SDK exception, an HTTP response, a parsed error body or plain text."""
    if isinstance(error, Refusal):
        return error
    response = getattr(error, "response", error)
    candidates = (getattr(error, "code", None), getattr(response, "status_code", None))
    status = next((code for code in candidates if isinstance(code, int)), None)
    if isinstance(error, bytes):
        return classify(status, error.decode(errors="replace"))
    try:
        body = getattr(response, "text", "")
    except RuntimeError:  # A streamed response that nobody has read.
        body = ""
    return classify(status, str(body) or f"{type(error).__name__} {error}")
