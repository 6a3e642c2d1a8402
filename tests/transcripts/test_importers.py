"""Each agent's file gives the same history, and the view that the agent itself had."""

import json
from hashlib import sha256

import pytest

from backfold.core.errors import FormatError
from backfold.transcripts import load
from backfold.transcripts.recorder import CLEARED, UNANSWERED
from tests.support.formats import convert
from tests.support.validators import problems
from tests.transcripts import sessions
from tests.transcripts.sessions import (
    AGAIN,
    ASK,
    BAD,
    DONE,
    FOUND,
    GOOD,
    LOOK,
    SESSIONS,
    SUMMARY,
    TEXTS,
    history_of,
    said,
    saved,
    text,
    view,
)

V2 = f"<summary>\n{SUMMARY}\n</summary>\n<recent-context>\n[Assistant]: ...\n</recent-context>"
BEFORE_THE_SECOND_QUESTION = {
    "Claude Code": [SUMMARY],
    "Codex": [ASK, SUMMARY],
    "Copilot CLI": [SUMMARY, FOUND],
    "OpenCode": ["What did we do so far?", SUMMARY, FOUND],
    "OpenCode V2": [V2],
    "Pi": [SUMMARY, FOUND],
}
FLAGGING = {"Claude Code", "Cline", "Copilot CLI", "Gemini CLI", "OpenCode", "OpenCode V2", "Pi"}


@pytest.fixture
def loaded(tmp_path):
    return lambda value: load(saved(tmp_path, value))


def texts(transcript):
    return list(map(said, history_of(transcript)))


@pytest.mark.parametrize("agent", SESSIONS)
def test_history_cuts_flags_and_usage_survive(agent, loaded):
    transcript = loaded(SESSIONS[agent]())
    assert transcript.agent == agent
    assert texts(transcript) == TEXTS
    assert problems(transcript.body, "chat") == []
    assert view(transcript) == [*BEFORE_THE_SECOND_QUESTION.get(agent, TEXTS[:5]), AGAIN, DONE]
    assert transcript.failed == ({3} if agent in FLAGGING else set())
    if agent in FLAGGING - {"Copilot CLI"} | {"Codex"}:
        assert transcript.usage[1].input == 100


@pytest.mark.parametrize("format", ["chat", "anthropic", "responses", "gemini"])
def test_a_request_or_its_bare_messages_stay_in_their_format(format, loaded):
    body = convert({"model": "m", "messages": sessions.chat()}, format)
    items = body.get("messages") or body.get("input") or body["contents"]
    assert (loaded(body).format, loaded(body).body) == (format, body)
    assert (loaded(items).format, list(loaded(items).body.values())) == (format, [items])


def test_claude_code_leaves_out_abandoned_branches_and_sub_agents(loaded):
    lines = sessions.claude_code()
    stray = {"type": "user", "parentUuid": "e6", "message": {"content": "abandoned"}}
    lines[7:7] = [{**stray, "uuid": "x"}]
    lines.append({**stray, "uuid": "y", "isSidechain": True})
    lines[5]["parentUuid"] = "e3"  # The results of parallel calls fork the chain.
    assert texts(loaded(lines)) == TEXTS


@pytest.mark.parametrize("next_parent", ["e8", "e6"])
def test_claude_code_keeps_a_preserved_segment_after_its_summary(next_parent, loaded):
    lines = sessions.claude_code()
    segment = {"headUuid": "e2", "tailUuid": "e6", "anchorUuid": "e8"}
    lines[7]["compactMetadata"]["preservedSegment"] = segment
    lines[9]["parentUuid"] = next_parent
    assert view(loaded(lines)) == [SUMMARY, *TEXTS[1:]]


def test_claude_code_clears_results_by_call_id(loaded):
    lines = sessions.claude_code()[:8]
    lines[7].update(
        subtype="microcompact_boundary", microcompactMetadata={"compactedToolIds": ["c1"]}
    )
    lines.append({"type": "user", "uuid": "z", "parentUuid": "e7", "message": {"content": AGAIN}})
    assert view(loaded(lines)) == [ASK, LOOK, CLEARED, BAD, FOUND, AGAIN]


def test_codex_says_so_when_its_summary_is_encrypted(loaded):
    lines = sessions.codex()
    lines[9]["payload"]["message"] = ""
    lines[9]["payload"]["replacement_history"][1] = {"type": "compaction", "encrypted_content": "x"}
    transcript = loaded(lines)
    assert view(transcript)[0] == ASK and "encrypted" in view(transcript)[1]
    assert transcript.window == 5000


def test_pi_follows_the_last_entry_to_its_root_and_knows_what_it_never_sends(loaded):
    entries = sessions.pi()
    aborted = {"role": "assistant", "content": text("Half a"), "stopReason": "aborted"}
    entries.append({"type": "branch_summary", "id": "b", "parentId": "e4", "summary": "Tried it."})
    entries.append({"type": "message", "id": "z", "parentId": "b", "message": aborted})
    transcript = loaded(entries)
    assert texts(transcript) == [*TEXTS[:5], "Tried it.", "Half a"]
    assert (transcript.cuts, transcript.unsent) == ((), {6})


def test_opencode_prunes_from_the_time_on_the_result(loaded):
    export = sessions.opencode()
    del export["messages"][3:5]
    export["messages"][1]["parts"][1]["state"]["time"]["compacted"] = 55
    transcript = loaded(export)
    assert texts(transcript) == TEXTS
    assert view(transcript) == [CLEARED if each == GOOD else each for each in TEXTS]
    assert [cut.length for cut in transcript.cuts] == [6]


def test_opencode_v2_rows_may_come_wrapped_and_newest_first(loaded):
    assert texts(loaded({"data": sessions.opencode_v2()[::-1]})) == TEXTS


def test_gemini_cli_lines_update_rewind_and_replace(loaded):
    header = sessions.gemini_cli()
    ask, look, found, again, _, done = header.pop("messages")
    lines = [header, {"$set": {"messages": [ask]}}, {**look, "toolCalls": []}, look, found]
    lines += [{"id": "x", "type": "user", "content": "abandoned"}, {"$rewindTo": "x"}]
    lines += [{"$set": {"messages": [{"id": "s", "type": "user", "content": SUMMARY}, found]}}]
    transcript = loaded([*lines, {"$set": {"lastUpdated": "now"}}, again, done])
    assert texts(transcript) == TEXTS
    assert view(transcript) == [SUMMARY, FOUND, AGAIN, DONE]


def test_mini_swe_agent_fences_become_calls(loaded):
    messages = [
        {"role": "user", "content": ASK},
        {"role": "assistant", "content": f"{LOOK}\n\n```bash\ncat b.py\n```"},
        {"role": "user", "content": "<returncode>1</returncode>"},
        {"role": "assistant", "content": "```bash\na\n```\n```bash\nb\n```"},
        {"role": "user", "content": "One command, please."},
    ]
    transcript = loaded({"trajectory_format": "mini-swe-agent-1", "messages": messages})
    history = history_of(transcript)
    assert [m.role for m in history] == ["user", "assistant", "tool", "assistant", "user"]
    assert (history[1].calls[0].arguments, transcript.failed) == ({"command": "cat b.py"}, {2})


def test_unanswered_reused_and_orphan_calls_give_a_valid_history(loaded):
    ask, look, good, *_ = sessions.chat()
    orphan = {"role": "tool", "tool_call_id": "gone", "content": "stray output"}
    transcript = loaded({"traj": [ask, look, look, good, orphan]})
    assert problems(transcript.body, "chat") == []
    assert texts(transcript)[:7] == [ASK, LOOK, UNANSWERED, UNANSWERED, LOOK, GOOD, UNANSWERED]
    assert "stray output" in texts(transcript)[7]


@pytest.fixture
def cline_folder(tmp_path):
    """The hash is spelled out here, with a wrapper and a cost that Python writes differently."""
    document = sessions.cline()
    document["messages"][:4] = [
        {"id": "a", "role": "user", "content": text('<user_input mode="act"> Hi </user_input>')},
        {"id": "b", "role": "assistant", "content": text(FOUND), "metrics": {"cost": 0.00005}},
    ]
    hashed = (
        "cline-session-compaction-source-v2\n2\n"
        '[["role","user"],["content",[{"type":"text","text":"Hi"}]],["agent",null],'
        '["sessionId",null],["metadata",null],["modelInfo",null],["metrics",null]]\n'
        f'[["role","assistant"],["content",[{{"type":"text","text":"{FOUND}"}}]],["agent",null],'
        '["sessionId",null],["metadata",null],["modelInfo",null],["metrics",{"cost":0.00005}]]\n'
    )
    sidecar = {
        "source_message_count": 2,
        "source_prefix_hash": "sha256:" + sha256(hashed.encode()).hexdigest(),
        "messages": [{"role": "user", "content": text(SUMMARY)}, document["messages"][1]],
    }
    (folder := tmp_path / "s1").mkdir()
    saved(folder, document, "s1.messages.json")
    saved(folder, sidecar, "s1.compaction.json")
    saved(folder, {"session_id": "s1"}, "s1.json")
    return folder


@pytest.mark.parametrize("name", ["", "s1.messages.json", "s1.compaction.json", "s1.json"])
def test_any_file_of_a_cline_session_finds_the_sidecar(name, cline_folder):
    assert view(load(cline_folder / name)) == [SUMMARY, FOUND, AGAIN, DONE]


def test_a_stale_cline_sidecar_is_ignored_as_cline_does(cline_folder):
    path = cline_folder / "s1.messages.json"
    path.write_text(path.read_text("utf-8").replace(FOUND, "Edited."), "utf-8")
    transcript = load(path)
    assert transcript.cuts == () and "does not match" in transcript.notes[0]


def test_an_unknown_format_is_answered_with_the_known_ones(loaded):
    for value in ({"name": "left-pad"}, [1, 2]):
        with pytest.raises(FormatError, match=r"anthropic.*Claude Code, Cline, Codex.*Pi"):
            loaded(value)


def test_a_file_of_several_runs_is_not_guessed_at(tmp_path):
    (path := tmp_path / "runs.json").write_text(json.dumps([{"traj": sessions.chat()}] * 3))
    with pytest.raises(FormatError, match="3 conversations"):
        load(path)
