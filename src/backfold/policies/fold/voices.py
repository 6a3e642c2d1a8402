"""Who is speaking in the user's role: the user, or a program that writes there."""

import re
from typing import Literal, TypeAlias

Voice: TypeAlias = Literal["typed", "standing", "injected"]
"""`standing`: instructions that a program loaded, such as a project's rules or a skill."""

# Tags that wrap the user's own task (`task`, `user_query`, `pr_description`) match none of these.
_HARNESS_TAG = re.compile(
    r"\A\s*<([\w-]{0,30}?(?:reminder|context|environment|notification|command-(?!args)|stdout"
    r"|stderr|output|result|observation|response|instructions|ide_|hook|skill|aborted|returncode"
    r"|warning|datetime|caveat)[\w-]{0,30})(?: [^<>\n]{0,300})?>",
    re.IGNORECASE,
)
_HARNESS_OPENING = re.compile(
    r"\A\s*(?:\[Request interrupted|\[images? returned|\[Image: |# AGENTS\.md instructions"
    r"|Base directory for this skill|Caveat: The messages below|(?:Observation|OBSERVATION):"
    r"|\[\w{1,40}(?: for [^\n]{0,300})?\] Result:|This session is being continued"
    r"|Please always provide EXACTLY ONE|Continue if you have next steps)"
)
_STANDING = re.compile(
    r"\b(?:AGENTS|CLAUDE|GEMINI)\.md\b|<(?:\w{0,20}instructions|skill)|for this skill"
    r"|session is being continued",
    re.IGNORECASE,
)
MAX_BLOCKS = 50


def voice_of(text: str) -> tuple[Voice, str]:
    """The block's voice, and the block without any that a program put around the user's words."""
    rest = text
    for _ in range(MAX_BLOCKS):
        opening = _HARNESS_TAG.match(rest)
        end = rest.find(f"</{opening[1]}>") if opening else -1
        if not opening or end < 0:
            break
        rest = rest[end + len(opening[1]) + 3 :]
    rest = rest.strip()
    for _ in range(MAX_BLOCKS):
        name = rest[rest.rfind("</") + 2 : -1] if rest.endswith(">") else ""
        start = rest.rfind(f"\n<{name}>") if _HARNESS_TAG.fullmatch(f"<{name}>") else -1
        if start < 0:
            break
        rest = rest[:start].rstrip()
    if rest and not _HARNESS_OPENING.match(rest):
        return "typed", rest
    return "standing" if _STANDING.search(text, 0, 600) else "injected", text.strip()
