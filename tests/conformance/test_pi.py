"""Pi's recorded decisions. `docs/policies.md` lists what is not compared, and why."""

from dataclasses import replace

import pytest

from backfold import SettingsError, SummaryError
from backfold.core.rows import kept, note
from backfold.policies import Pi, ported
from backfold.policies.pi import policy as pi
from backfold.policies.pi import prompts
from backfold.summarizers import Reply
from tests.conformance.stage import PIXEL, Stage, assert_digest, cases, load

OWN_KINDS = ("bashExecution", "branchSummary", "system")
"""Pi measures these by stored fields that no request carries, so their sizes are fed in."""
NOT_COMPACTION = {"branch", "migration", "overflow"}
BLANK = {"role": "user", "content": []}
NAMES = {"reserveTokens": "reserve_tokens", "keepRecentTokens": "keep_recent_tokens"}


def amounts(settings):
    return {ours: settings[theirs] for theirs, ours in NAMES.items() if theirs in settings}


def blocks(content):
    converted = []
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content or ():
        if block["type"] == "image":
            source = {"type": "base64", "media_type": "image/png", "data": PIXEL.partition(",")[2]}
            block = {"type": "image", "source": source}
        elif block["type"] == "toolCall":
            call = {"id": block["id"], "name": block["name"], "input": block["arguments"]}
            block = {"type": "tool_use", **call}
        elif block["type"] == "thinking":
            block = {**block, "signature": "sig"}
        converted.append(block)
    return converted


def item_of(entry, content, lowered):
    """The wire item for an entry. One that gives the model nothing is an empty message."""
    message = entry.get("message", {})
    role, parts = message.get("role"), blocks(content)
    if role == "toolResult":
        text = "".join(block.get("text", "") for block in parts)
        inner = blocks(text) + [block for block in parts if block["type"] == "image"]
        result = {"type": "tool_result", "tool_use_id": message["toolCallId"], "content": inner}
        return {"role": "user", "content": [result]}
    if entry["type"] == "compaction":
        return {"role": "system", "content": []}
    if role == "system":
        return {"role": "system", "content": [*parts, {"type": "sections_and_tools"}]}
    if entry["type"] == "branch_summary" or role == "bashExecution":
        return {"role": "user", "content": blocks(lowered.get(entry["id"]) or "(left out)")}
    return {"role": "assistant" if role == "assistant" else "user", "content": parts}


class Session:
    """One branch of a session file, with its usage, edits and cuts given to the engine in order."""

    def __init__(self, case):
        by_id, leaf = {entry["id"]: entry for entry in case["entries"]}, case["entries"][-1]["id"]
        self.branch, entry = [], by_id[case.get("leafId", leaf)]
        while entry:
            self.branch.insert(0, entry)
            entry = by_id.get(entry["parentId"])
        self.edits = {
            e["targetId"]: e["replacement"]
            for e in self.branch
            if "targetId" in e and "replacement" in e
        }
        self.lowered = case.get("expected", {}).get("lowered", {})
        items, self.positions = [], {}
        for entry in self.branch:
            item = self.item(entry)
            if items and item["role"] == items[-1]["role"] == "assistant":
                items.append(BLANK)  # In Pi these are two replies, and not two halves of one.
            self.positions[entry["id"]] = len(items)
            items.append({**item, "entry": entry["id"]})
        if self.branch[-1]["type"] == "compaction":
            items.pop()
        output = case.get("model", {}).get("maxTokens") or None
        self.stage = Stage("anthropic", items, model="acme/m1", max_tokens=output)
        for entry in self.branch:
            self.replay(entry, self.positions[entry["id"]])

    def item(self, entry):
        content = entry.get("message", entry).get("content")
        if entry["id"] not in self.edits:
            return item_of(entry, content, self.lowered)
        replacement = self.edits[entry["id"]]
        return item_of(entry, replacement["content"], self.lowered) if replacement else BLANK

    def replay(self, entry, position):
        message = entry.get("message", {})
        if entry["type"] == "compaction":
            self.compact(entry, position)
        elif entry["type"] == "context_edit":
            state = ported.state_of(self.stage.situation(length=position))
            self.stage.record(position, lambda rows: rows, **state)
        elif "usage" in message and message["stopReason"] not in ("error", "aborted"):
            usage = message["usage"]
            parts = sum(usage[key] for key in ("input", "output", "cacheRead", "cacheWrite"))
            if self.edits.get(entry["id"], True):
                self.stage.report(position, usage["totalTokens"] or parts)

    def compact(self, entry, position):
        first = self.positions.get(entry["firstKeptEntryId"], position)
        history = self.stage.situation(length=position).history
        system = entry.get("systemMessage")
        rows = [note(system["content"], pi.SNAPSHOT, "system")] if system else []
        rows += [note(pi.wrapped(entry["summary"]), ported.SUMMARY)]
        rows += [
            row
            for row in kept(history, first)
            if row.message.role != "system" or not row.message.parts
        ]
        details = {} if entry.get("fromHook") else entry.get("details", {})
        files = {kind: details.get(f"{kind}Files", []) for kind in ("read", "modified")}
        state = {"summary": entry["summary"], "summarized_at": position, **files}
        self.stage.record(position, lambda _: rows, **state)

    @property
    def refused(self):
        """After an overflow Pi omits the failed reply, which Backfold never has in its history."""
        replies = [entry for entry in self.branch if "message" in entry][-1:]
        return any(
            self.edits.get(e["id"], True) is None and "usage" in e["message"] for e in replies
        )


def ids(rows):
    return [row.source.item["entry"] for row in rows if row.index is not None and row.message.parts]


@cases("pi", "session")
def test_decisions(case, monkeypatch):
    expected, session, settings = case["expected"], Session(case), case["settings"]
    policy = Pi(enabled=settings["enabled"], **amounts(settings))
    situation = session.stage.situation(case["model"]["contextWindow"])
    feed_in_pis_own_kinds(monkeypatch, expected)

    shown = [row for row in situation.rows if row.message.parts]
    for row, (id, role, size) in zip(shown, expected["messages"], strict=True):
        assert row.index is None or ids([row]) == [id]
        assert pi.size(row) == size or role == "system"
    if expected["contextTokens"]["usageTokens"] or "system" not in expected["llmRoles"]:
        assert pi.context_tokens(situation) == expected["contextTokens"]["tokens"]
        assert bool(policy.trigger(situation)) == expected["shouldCompact"]

    situation = replace(situation, cause="overflow" if session.refused else "manual")
    split, preparation = policy.split(situation), expected["preparation"]
    if preparation is None:
        assert split is None
        return
    assert ids(split.history) == preparation["summarizeIds"]
    assert ids(split.turn_prefix) == preparation["turnPrefixIds"]
    assert ported.previous_summary(situation) == preparation["previousSummary"]

    def summarizer(request):
        return "PREFIX" if prompts.TURN_PREFIX in request.after else "HISTORY"

    plan = session.stage.plan(replace(policy, enabled=True), situation, summarizer)
    check_requests(session.stage.asked, expected)
    check_result(plan, session, expected)


def feed_in_pis_own_kinds(monkeypatch, expected):
    sizes = {id: size for id, role, size in expected["messages"] if role in OWN_KINDS}
    hidden = {id for id, text in expected["lowered"].items() if text is None}
    size, serialized = pi.size, prompts.serialized

    def entry(row):
        return (row.source.item or {}).get("entry")

    monkeypatch.setattr(pi, "size", lambda row: sizes.get(entry(row)) or size(row))
    monkeypatch.setattr(
        prompts, "serialized", lambda rows: serialized([r for r in rows if entry(r) not in hidden])
    )


def check_requests(asked, expected):
    preparation = expected["preparation"]
    for request, call in zip(asked, expected["compaction"]["calls"], strict=True):
        text = "turnPrefixText" if call["kind"] == "turnPrefix" else "historyText"
        assert_digest(request.transcript, preparation[text])
        assert request.max_output == call["maxTokens"]
        assert ("<previous-summary>" in request.after) == (call["kind"] == "update")


def check_result(plan, session, expected):
    compaction, after = expected["compaction"], expected["after"]
    files = {f"{kind}Files": plan.state[kind] for kind in ("read", "modified")}
    if any("nestedCalls" in entry.get("message", {}) for entry in session.branch):
        assert all({*files[kind]} <= {*compaction["details"][kind]} for kind in files)
    else:
        assert files == compaction["details"]
        assert plan.state["summary"] == compaction["summary"]
        sizes = [size for _, role, size in after["messages"] if role != "system"]
        assert [pi.size(row) for row in plan.rows if row.message.role != "system"] == sizes
    lead = [row.message for row in plan.rows if row.index is None]
    system = [after["systemMessage"]["content"]] if after["systemMessage"] else []
    assert [message.text for message in lead] == [*system, pi.wrapped(plan.state["summary"])]
    assert ids(plan.rows[len(lead) :]) == [id for id, _, _ in after["messages"][len(lead) :]]


@cases("pi", "settings")
def test_settings(case):
    for row in case["rows"]:
        given, model = row["compaction"], "{provider}/{id}".format(**row["model"])
        overrides = {key: amounts(each) for key, each in given.get("modelOverrides", {}).items()}
        settings = {"enabled": given.get("enabled", True), "model_overrides": overrides}
        if row["expected"] == "error":
            with pytest.raises(SettingsError):
                Pi(**settings, **amounts(given)).for_model(model)
        else:
            wanted = {"enabled": row["expected"]["enabled"], **amounts(row["expected"])}
            assert wanted.items() <= vars(Pi(**settings, **amounts(given)).for_model(model)).items()


@cases("pi", "reply")
def test_replies(case):
    for row in case["rows"]:
        stage = Session(case).stage
        text = "\n".join(block["text"] for block in row["content"] if block["type"] == "text")
        reply = Reply(text, {"toolUse": "tool_use"}.get(row["stopReason"], row["stopReason"]))
        policy, situation = Pi(**amounts(case["settings"])), stage.situation(cause="manual")
        plan = stage.plan(policy, situation, lambda request, reply=reply: reply)
        if row["expected"] == "rejected" or not text or reply.stop == "aborted":
            assert isinstance(plan, SummaryError)
        else:
            assert plan.state["summary"] == row["expected"]["summary"]


def test_every_kind_of_vector_is_run_or_is_not_compaction():
    kinds = {case["kind"] for case in load("pi")}
    assert kinds <= {"session", "settings", "reply"} | NOT_COMPACTION
