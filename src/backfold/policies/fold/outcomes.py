"""How a call ended, by what its result says. An attempt is no success, and silence is unknown."""

import re
from dataclasses import dataclass
from typing import Literal

from backfold.core.messages import Result
from backfold.policies.fold.uses import Kind


@dataclass(frozen=True, slots=True)
class Outcome:
    state: Literal["ok", "failed", "unknown"]
    words: str


OK = Outcome("ok", "succeeded")
FAILED = Outcome("failed", "failed")
STOPPED = Outcome("failed", "stopped before it finished")
UNKNOWN = Outcome("unknown", "outcome not stated")
RUNNING = Outcome("unknown", "still running when last seen")
UNANSWERED = Outcome("unknown", "no result")

# A harness puts its verdict before or after the output. What stands between is only data.
_EXIT = (
    r"(?:exit[ _]?(?:code|status)|exited with (?:exit )?(?:code|status)|returncode)"
    r"\W{1,4}?(-?\d{1,5})\b"
)
_EXIT_FIRST = re.compile(rf"(?:(?!Output:).{{0,80}}\n){{0,3}}?.{{0,24}}?{_EXIT}", re.IGNORECASE)
_EXIT_LAST = re.compile(rf"{_EXIT}.{{0,40}}(?:\n(?:Signal|Process|Back).{{0,40}}){{0,3}}\Z", re.I)
_STILL_RUNNING = re.compile(r"^(?:Process|Command) (?:is )?running (?:with|in)", re.MULTILINE)
_STOPPED = re.compile(
    r"[\[<(]?(?:[\w-]{1,12}:? ){0,3}?(?:timed out|killed|terminated|aborted|interrupted|cancell?ed)"
    r"(?![\w.:/-]\w)",
    re.IGNORECASE,
)
_REFUSED = re.compile(
    r"<tool_use_error>|<error>|\{\s*\"error\"\s*:\s*[\"{]|\[?(?:tool )?(?:error|exception)\b[:\] ]"
    r"|the user (?:doesn't want|rejected|denied|declined)|permission (?:to .{0,80})?denied|ENOENT"
    r"|(?:file|path) (?:does not exist|not found)|traceback \(|\w{1,40}(?:Error|Exception):",
    re.IGNORECASE,
)
_PATH_OR_QUOTE = re.compile(r"`[^`]*`|(?<![^\s:])[^\s/\\.]{0,200}+[/\\.]\w\S*")
_EDIT_FAILED = re.compile(
    r"\b(?:error|fail|could ?n|cannot|can't|unable|not (?:found|applied|been|unique|success)|no "
    r"(?:match|change|replacement)|must |denied|reject|refus|invalid|unsuccess|found \d+ )",
    re.IGNORECASE,
)
_EDIT_DONE = re.compile(
    r"\b(?:success|updated|created|wrote|written|applied|modified|edited|replaced|saved|ok\b|done)",
    re.IGNORECASE,
)


def outcome_of(kind: Kind, shell: bool, result: Result) -> Outcome:
    head, end = result.text[:400].lstrip(), result.text[-400:].rstrip()
    if (shell or kind in ("other", "edit")) and (told := _told_by_harness(head, end)):
        return FAILED if result.error and told.state == "ok" else told
    if result.error or (_REFUSED.match(head) and (kind != "read" or len(result.text) < 1_000)):
        return FAILED
    if kind != "read" and len(result.text) < 200 and _STOPPED.match(head):
        return STOPPED
    if kind == "edit":
        verdict = _PATH_OR_QUOTE.sub("", head.partition("\n")[0].partition("\\n")[0])
        if _EDIT_FAILED.search(verdict):
            return FAILED
        if _EDIT_DONE.search(verdict):
            return OK
    return OK if result.error is False else UNKNOWN


def _told_by_harness(head: str, end: str) -> Outcome | None:
    if match := _EXIT_FIRST.match(head) or _EXIT_LAST.search(end):
        return Outcome("failed" if int(match[1]) else "ok", f"exit {match[1]}")
    if _STILL_RUNNING.search(head.partition("Output:")[0]):
        return RUNNING
    return STOPPED if _STOPPED.match(end.rpartition("\n")[2]) else None
