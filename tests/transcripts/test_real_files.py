"""Files that the agents really wrote, and views recorded from their own code."""

import gzip
import json
from itertools import pairwise

import pytest

from backfold.core.errors import FormatError
from backfold.transcripts import load
from backfold.transcripts.recorder import ATTACHED, UNANSWERED
from tests.support.shared import SHARED, load_chat, needs_shared
from tests.transcripts.sessions import SAMPLES, history_of, said, sample, saved, sent, text

NATIVE = sorted((SHARED / "corpus" / "native").glob("*/*.gz"))
CUTS = {
    **dict.fromkeys(("claude-attribution", "codex-issue-marathon"), 3),
    **dict.fromkeys(("claude-branch-review", "claude-session-log", "pi-before-compaction"), 2),
    **dict.fromkeys(("claude-blog-flow-page", "claude-id-validation", "claude-stacked-prs"), 1),
    **dict.fromkeys(("claude-workflow-design", "codex-list-sessions", "opencode-cli-commands"), 1),
}
ROLES = {"human": "user", "ai": "assistant"}


def parsed(messages):
    """Arguments are compared as values, since their spacing is nobody's content."""
    for message in messages:
        for call in message.get("tool_calls", ()):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return messages


@needs_shared
@pytest.mark.parametrize("path", NATIVE, ids=lambda path: path.name)
def test_a_native_file_equals_its_chat_twin(path):
    name = path.name.split(".")[0]
    transcript, twin = load(path), load_chat(SHARED / "corpus" / "chat" / f"{name}.json.gz")
    assert parsed(transcript.body["messages"]) == parsed(twin["messages"])
    assert transcript.body.get("tools") == twin.get("tools")
    assert len(transcript.cuts) == CUTS.get(name, 0)


def requests(transcript):
    replies = [n for n, m in enumerate(history_of(transcript)) if m.role == "assistant"]
    return [[[r.message.role, said(r.message)] for r in sent(transcript, n)] for n in replies]


@pytest.fixture
def openhands(tmp_path):
    (tmp_path / "events").mkdir()
    for name, contents in sample("openhands.files").items():
        (tmp_path / name).write_text(contents)
    return tmp_path


@pytest.mark.parametrize("part", ["", "events", "base_state.json"])
def test_openhands_gives_every_request_that_its_model_received(part, openhands):
    transcript = load(openhands / part)
    expected = [
        [block for block in request[1:] if not block[1].startswith(("[An error", "<CURRENT_DATE"))]
        for request in sample("openhands.sent")
    ]
    expected = [[block for block in request if block[0] != "system"] for request in expected]
    assert requests(transcript) == expected
    assert len(transcript.cuts) == 2 and "the limit is 20" in transcript.cuts[0].reason
    assert [said(history_of(transcript)[n]) for n in transcript.failed] == ["Shelf 13 is locked."]


def test_openhands_opens_while_its_newest_event_is_being_written(openhands):
    whole = load(openhands).body
    (openhands / "events" / "event-99999-x.json").write_text('{"kind": "Act')
    assert load(openhands).body == whole
    (openhands / "events" / "event-00003-x.json").write_text("{")
    with pytest.raises(FormatError, match=r"event-00003-x\.json"):
        load(openhands)


@pytest.fixture
def database(tmp_path):
    path = tmp_path / "sessions.db"
    path.write_bytes(gzip.decompress((SAMPLES / "deepagents.db.gz").read_bytes()))
    return path


@pytest.mark.parametrize("thread", ["deep", "plain"])
def test_a_checkpoint_database_gives_every_request_that_the_model_received(thread, database):
    before = database.read_bytes()
    transcript = load(f"{database}#{thread}")
    recorded = sample("deepagents.sent")[thread]
    assert requests(transcript) == [[[ROLES.get(r, r), t] for r, t in each] for each in recorded]
    assert len(transcript.cuts) >= 2 and len(transcript.failed) == 1
    assert transcript.usage[1].input == 90
    assert database.read_bytes() == before


def test_the_newest_thread_is_the_default_and_the_others_are_named(database):
    transcript = load(database)
    assert transcript.agent == "Deep Agents" and "deep, plain" in transcript.notes[0]
    with pytest.raises(FormatError, match="deep, plain"):
        load(f"{database}#nope")


def test_saved_langchain_messages_and_states_agree_with_the_database(database):
    whole = load(database)
    listed = load(SAMPLES / "langchain.messages.json.gz")
    state = load(SAMPLES / "deepagents.state.json.gz")
    assert listed.body == state.body == whole.body
    assert [said(row.message) for row in sent(state)] == [said(row.message) for row in sent(whole)]


def vectors(agent, *kinds):
    def expanded(value):
        return value["$repeat"] * value["count"] if "$repeat" in value else value

    with (SHARED / "vectors" / f"{agent}.jsonl").open(encoding="utf-8") as lines:
        cases = [json.loads(line, object_hook=expanded) for line in lines]
    return [case for case in cases if not kinds or case["kind"] in kinds]


@needs_shared
def test_pi_views_match_its_own_projection(tmp_path):
    roles = {"toolResult": "tool", "assistant": "assistant"}
    cases = [c for c in vectors("pi", "session") if c["entries"] and c["leafId"]]
    for case in cases:
        leaf = {"type": "label", "id": "leaf", "parentId": case["leafId"]}
        header = {"type": "session", "version": 3, "id": "s"}
        expected = [roles.get(r, "user") for r in case["expected"]["llmRoles"] if r != "system"]
        if not expected:
            continue
        transcript = load(saved(tmp_path, [header, *case["entries"], leaf]))
        # The vectors are taken before Pi drops aborted replies, but after it drops shell runs.
        hidden = {n for n in transcript.unsent if history_of(transcript)[n].role == "user"}
        found = [
            message.role
            for message in (row.message for row in sent(transcript) if row.index not in hidden)
            if message.role != "system" and said(message) not in (ATTACHED, UNANSWERED)
        ]
        assert found == expected, case["name"]
    assert len(cases) > 40


@needs_shared
def test_opencode_views_match_its_own_projection(tmp_path):
    cases = vectors("opencode", "v1.compact")
    for case in cases:
        for message in case["messages"]:  # Each message says its own id, and nothing else.
            marks = [part for part in message["parts"] if part["type"] == "compaction"]
            message["parts"] = marks or text(message["info"]["id"])
        silent = {m["info"]["id"] for m in case["messages"] if "auto" in m["parts"][0]}
        infos = [message["info"] for message in case["messages"]]
        silent |= {i["id"] for i in infos if i.get("summary") is True and i.get("error")}
        transcript = load(saved(tmp_path, {"messages": case["messages"]}))
        found = [
            row.message.text for row in sent(transcript) if row.reason != "asks for the summary"
        ]
        assert found == [id for id in case["expected"]["viewIds"] if id not in silent], case["name"]
    assert len(cases) > 20


@needs_shared
def test_cline_sidecars_are_trusted_exactly_when_cline_trusts_them(tmp_path):
    cases = [case for case in vectors("cline") if case["prior_sidecar"]]
    for case in cases:
        saved(tmp_path, case["prior_sidecar"], "s.compaction.json")
        document = {"version": 1, "sessionId": "s", "messages": cline_messages(case["messages"])}
        transcript = load(saved(tmp_path, document, "s.messages.json"))
        assert bool(transcript.cuts) == case["expected"]["sidecar_valid"], case["name"]
        roles = [row.message.role for row in sent(transcript)]
        merged = [r for n, r in enumerate(roles) if r != "tool" or roles[n - 1] != "tool"]
        assert len(merged) == len(case["expected"]["view_ids"]), case["name"]
    assert {case["expected"]["sidecar_valid"] for case in cases} == {True, False}


def cline_messages(chat):
    messages, names = [], {}
    for before, message in pairwise(chat):
        blocks = [{"type": "thinking", "thinking": t} for t in [message.get("thinking")] if t]
        blocks += text(message["content"]) if message["content"] else []
        blocks += ({"type": "file", **file} for file in message.get("files", ()))
        for call in message.get("tool_calls", ()):
            name = names[call["id"]] = call["function"]["name"]
            given = json.loads(call["function"]["arguments"])
            blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": given})
        if message["role"] != "tool":
            messages.append({"id": message["id"], "role": message["role"], "content": blocks})
            continue
        if before["role"] != "tool":
            messages.append({"id": message["id"], "role": "user", "content": []})
        call = message["tool_call_id"]
        result = {"tool_use_id": call, "name": names[call], "content": message["content"]}
        messages[-1]["content"].append({"type": "tool_result", **result})
    return messages
