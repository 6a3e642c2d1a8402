"""Which of the user's words carry the most, in any language."""

import re
from collections import Counter
from itertools import chain

from backfold.policies.fold.abridging import Span

RULE = re.compile(
    r"(?<![^\W\d])(?:always|never|must|don'?t|do not|only|from now|no longer|instead|rule|remember"
    r"|important|avoid|siempre|sempre|nunca|jam[aá]i?s|toujours|désormais|doi[st]|immer|niemals"
    r"|muss|ab jetzt|debes?|deve|altijd|nooit|zawsze|nigdy|asla|selalu|jangan|luôn|đừng|всегда"
    r"|никогда|нельзя|долж|завжди|ніколи|دائما|أبدا|हमेशा|कभी)"
    r"|必ず|常に|絶対|禁止|ないで|今後|必须|始终|总是|不要|不得|永远|以后|一律|항상|절대|반드시|마세요"
)
"""Words that often mark a standing rule, in lower case. They only ever add to a claim."""
MAX_SCANNED_CHARS = 400_000
MAX_REMARKS = 200

_UNSPACED = "\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af"
_TERM = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\W\d_{_UNSPACED}]{{2,40}}")
_PLAIN_WORD = re.compile(
    rf"[{_UNSPACED}]{{1,2}}|(?<![^\s(\"'])[^\x00-@[-`{{-\x7f]{{1,30}}+(?=[,.;:!?)']?(?:\s|$))"
)
_SENTENCE = re.compile(r"[^\n]{1,400}(?:\n|\Z)|[^\n]{1,400}(?:[.!?] |[。！？])|[^\n]{1,400}")


def terms(text: str) -> frozenset[str]:
    """Its words, or pairs of characters in scripts without spaces. Numbers are left out."""
    return frozenset(_TERM.findall(text.lower()))


def remarks(text: str) -> list[Span]:
    """The lines of a long message that a person seems to have typed, best first.

    Pasted lines repeat each other's words, or are mostly marks and numbers. A remark is neither.
    """
    half = MAX_SCANNED_CHARS // 2
    found = chain(
        _SENTENCE.finditer(text, 0, half), _SENTENCE.finditer(text, max(half, len(text) - half))
    )
    lines = {match.span(): _PLAIN_WORD.findall(match[0].lower()) for match in found}
    counts = Counter(chain.from_iterable(map(set, lines.values())))
    claims: dict[Span, float] = {}
    for (start, stop), words in lines.items():
        if len(words) > 2 and (news := sum(1 / counts[word] for word in set(words))) > 1.5:
            prose = sum(map(len, words)) / (stop - start)
            rule = 3 if RULE.search(text[start:stop].lower()) else 1
            claims[start, stop - (text[stop - 1] == "\n")] = (
                rule * prose * news / (stop - start + 100)
            )
    return sorted(claims, key=claims.__getitem__, reverse=True)[:MAX_REMARKS]
