"""Claude Code: JSON Lines that form a tree, with one line for each block of a reply."""

from backfold.core.messages import Json
from backfold.transcripts import content
from backfold.transcripts.branches import ancestry
from backfold.transcripts.files import Source
from backfold.transcripts.recorder import CLEARED, Recorder, Shown, ToolCall, summary, usage_of
from backfold.wire.base import attribute, blocks_of

NAME = "Claude Code"
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def recognises(source: Source) -> bool:
    return any("parentUuid" in line and "uuid" in line for line in source.records)


def record(source: Source, log: Recorder) -> None:
    lines = _main_branch(source.records)
    replies = _replies(lines)
    boundary: Json = {}
    for line in lines:
        if line["uuid"] in replies:
            _reply(log, replies[line["uuid"]])
        elif line.get("isCompactSummary"):
            _compact(log, boundary, line["message"]["content"])
        elif line["type"] == "user":
            add_results_and_text(log, line["message"]["content"], line["uuid"])
        elif line.get("subtype") == "compact_boundary":
            boundary = line.get("compactMetadata") or {}
        elif cleared := attribute(line, "microcompactMetadata", "compactedToolIds"):
            for call_id in log.answers.keys() & cleared:
                log.amend(log.answers[call_id], CLEARED, "an old result")
            tokens = line["microcompactMetadata"].get("preTokens")
            log.cut(log.view, "it cleared old tool results", tokens)


def add_results_and_text(log: Recorder, blocks: object, key: object) -> None:
    """A user message in Anthropic's form."""
    for block in content.of_type(blocks, "tool_result"):
        log.result(block["tool_use_id"], block.get("content"), block.get("is_error"), key)
    log.say("user", blocks, key)


def calls_in(blocks: object) -> list[ToolCall]:
    found = content.of_type(blocks, "tool_use")
    return [ToolCall(block["id"], block["name"], block.get("input")) for block in found]


def _reply_id(line: Json) -> str:
    return str(line["message"].get("id") or line["uuid"])


def _replies(lines: list[Json]) -> dict[str, list[Json]]:
    """The lines of each reply, by the first one's id. Results may stand between them."""
    replies: dict[str, list[Json]] = {}
    firsts: dict[str, str] = {}
    for line in lines:
        if line["type"] == "assistant":
            replies.setdefault(firsts.setdefault(_reply_id(line), line["uuid"]), []).append(line)
        elif line["type"] == "user" and not (line.get("isMeta") or _results(line)):
            firsts.clear()
    return replies


def _results(line: Json) -> set[str]:
    blocks = content.of_type(attribute(line, "message", "content"), "tool_result")
    return {block["tool_use_id"] for block in blocks}


def _main_branch(records: list[Json]) -> list[Json]:
    # A resumed session writes old lines again, so each id is taken once.
    lines = list({line["uuid"]: line for line in records if line.get("uuid")}.values())
    lines = [line for line in lines if not line.get("isSidechain")] or lines
    numbers = {line["uuid"]: number for number, line in enumerate(lines)}

    def parent(number: int) -> int | None:
        named = lines[number].get("parentUuid") or lines[number].get("logicalParentUuid")
        previous = number - 1 if number else None  # Some parents are never written.
        return numbers[named] if numbers.get(named, number) < number else previous

    said = (n for n in reversed(range(len(lines))) if lines[n]["type"] in ("user", "assistant"))
    chain = {lines[number]["uuid"] for number in ancestry(next(said, None), parent)}
    replies = {_reply_id(x) for x in lines if x["uuid"] in chain and x["type"] == "assistant"}
    # Parallel calls and their results hang off the chain, and so may a compaction.
    taken, calls = [], set[str]()
    for line in lines:
        if line["type"] == "assistant" and _reply_id(line) in replies:
            calls.update(call.id for call in calls_in(line["message"]["content"]))
        elif attribute(line, "compactMetadata", "preservedSegment", "tailUuid") in chain:
            chain.add(line["compactMetadata"]["preservedSegment"].get("anchorUuid") or "")
        elif line["uuid"] not in chain and not _results(line) & calls:
            continue
        taken.append(line)
    return taken


def _reply(log: Recorder, lines: list[Json]) -> None:
    last = lines[-1]["message"]
    if last.get("model") == "<synthetic>":
        return
    log.model = last.get("model") or log.model
    blocks = [block for line in lines for block in blocks_of(line["message"]["content"])]
    usage = usage_of(last.get("usage"), _INPUTS, "output_tokens", "cache_read_input_tokens")
    placed = log.reply(blocks, calls_in(blocks), thinking=content.thinking(blocks), usage=usage)
    log.keyed.update({line["uuid"]: list(placed) for line in lines})


def _compact(log: Recorder, boundary: Json, text: object) -> None:
    ends = [attribute(boundary, "preservedSegment", end) for end in ("headUuid", "tailUuid")]
    span = log.positions(filter(None, ends))
    view: list[Shown] = [summary(text), *(range(min(span), max(span) + 1) if span else ())]
    asked = boundary.get("trigger") == "manual"
    reason = "the user asked for it" if asked else "its own count of the context passed its limit"
    log.cut(view, reason, boundary.get("preTokens"))
