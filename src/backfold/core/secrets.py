"""Masking credentials that can be recognised: by their shape, or by the name they are given.

Most text holds none, so each pattern runs only where a plain search has found its cue. Every
repeat is bounded or possessive, which keeps the time linear.
"""

import re
from collections.abc import Iterator
from string import ascii_letters, digits

MASK = "[masked]"

_SHAPES = re.compile(
    rb"""(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt]))(?:
        sk-(?=[\w-]{0,60}?[A-Za-z0-9]{16})[\w-]{20,}+ | [sr]k_(?:live|test)_\w{16,}+
      | whsec_\w{24,}+ | gh[pousr]_[A-Za-z0-9]{30,}+ | github_pat_\w{30,}+ | glpat-[\w-]{20,}+
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{35,}+ | GOCSPX-[\w-]{20,}+ | ya29\.[\w.-]{30,}+
      | (?:xox[abeprs]|xapp)-[0-9][\w-]{18,}+ | pypi-Ag[\w-]{40,}+ | SG\.[\w-]{20,30}\.[\w-]{40,}+
      | (?:hf_|npm_|gsk_|xai-|pplx-|shpat_|do[opr]_v1_)[A-Za-z0-9]{30,}+
      | eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,}+
    )""",
    re.VERBOSE,
)
_WORD = (ascii_letters + digits + "_-.").encode()
_RUNS = bytes(byte in _WORD for byte in range(256))
_LONG_RUN = b"\1" * 20

# These are matched in lower case. The first group is what to mask.
_FRAMED = {
    b"private key": re.compile(
        rb"private key(?: block)?-----(?:\s|\\n)*+"
        rb"((?:.{0,120}?[a-z0-9+/]{40,}+=*+)++(?:.{0,80}?(?=\s-----end|\\n-----end))?)",
        re.DOTALL,
    ),
    b"://": re.compile(rb"://[^\s:/@\"']{0,100}+:(?![$<{%*\[])([^\s/\"']{1,200})@(?=[\w\[])"),
    b"bearer ": re.compile(rb"bearer (?=[a-z_.~+/-]{0,60}+[0-9])([\w.~+/-]{16,}+=*+)"),
    b"authorization": re.compile(rb"authorization\W{1,8}(?:basic|token) ([\w+/-]{12,}+=*+)"),
}
_VALUE = rb"""\\?["']?[ \t]{0,20}+(?::=|=>|[:=])[ \t]{0,4}+(\\?["'])?([^\s"'`\\,;&]{6,4096}+)"""
_NAMED = {
    cue: re.compile(cue + ending + _VALUE)
    for cue, ending in (
        (b"pass", rb"(?:word|wd|phrase|(?<=_pass))"),
        (b"secret", b""),
        (b"token", b""),
        (b"key", rb"(?:(?<=apikey)|(?<=api.key)|(?<=(?:access|secret).key)|(?<=ccountkey))"),
    )
}
_PLACEHOLDER = re.compile(rb"^(?:[$<{%*\[/~.]|your)|passw|https?:")
_CODE = re.compile(rb"[(\[<]|^[a-z_]\w*+[!?]?\.[a-z_]|^[a-z_]++[)\]}:|]")
_DIGIT_THEN_LETTER = re.compile(rb"[0-9][a-z]")
_LINE = re.compile(r"[^\r\n]+")


def masked(text: str) -> str:
    """`text` with each credential replaced by `MASK`. It keeps its number of lines."""
    data = text.encode("ascii", "replace")  # One byte a character, so positions carry over.
    spans = sorted([*_by_shape(data), *_by_context(data)])
    if not spans:
        return text
    pieces: list[str] = []
    done = 0
    for start, stop in spans:
        if start >= done:
            pieces += (text[done:start], _LINE.sub(MASK, text[start:stop]))
        done = max(done, stop)
    return "".join(pieces) + text[done:]


def _by_shape(data: bytes) -> Iterator[tuple[int, int]]:
    runs, stop = data.translate(_RUNS) + b"\0", 0
    while (start := runs.find(_LONG_RUN, stop)) >= 0:
        stop = runs.find(0, start)
        for match in _SHAPES.finditer(data, start, stop):
            yield match.span()


def _by_context(data: bytes) -> Iterator[tuple[int, int]]:
    lowered = data.lower()
    for cue, pattern in _FRAMED.items():
        if (start := lowered.find(cue)) >= 0:
            yield from (match.span(1) for match in pattern.finditer(lowered, start))
    for cue, pattern in _NAMED.items():
        if (start := lowered.find(cue)) >= 0:
            for match in pattern.finditer(lowered, start):
                name = data[match.start() : match.start(2)]
                variable = name.isupper() and name.endswith(b"=") and b" " not in name
                if _is_secret(match[2], cue == b"pass", bool(match[1]), variable):
                    yield match.span(2)


def _is_secret(value: bytes, password: bool, quoted: bool, variable: bool) -> bool:
    """People choose passwords, so those may look like words. Machines make the others."""
    if _PLACEHOLDER.search(value) or (not quoted and _CODE.search(value)):
        return False
    if password and (quoted or variable or value[-1] in b"0123456789!#$%?@"):
        return True
    mixed = len(_DIGIT_THEN_LETTER.findall(value))
    if quoted or variable:
        return len(value) >= 12 and (mixed > 0 or value[-3:].isdigit())
    return (mixed >= 2 and (password or len(value) >= 16)) or (mixed > 0 and len(value) >= 32)
