"""One small session, written out as each agent would store it.

The user asks, the agent reads two files (one read fails), answers, is asked again and answers.
Where the agent compacts, it does so before the second question.
"""

import gzip
import json
from pathlib import Path

from backfold.core.checkpoint import project
from backfold.core.history import read_history
from backfold.wire import wire_format

SAMPLES = Path(__file__).parent / "samples"
ASK, AGAIN = "Why does the café import fail?", "Now fix it 🙂"
LOOK, FOUND, DONE = "Let me look.", "The delimiter is wrong.", "Fixed."
GOOD, BAD, SUMMARY = "delimiter = ';'", "No such file", "The delimiter is the cause."
READS = [("c1", {"path": "a.py"}, GOOD, False), ("c2", {"path": "b.py"}, BAD, True)]
TEXTS = [ASK, LOOK, GOOD, BAD, FOUND, AGAIN, DONE]


def text(words):
    return [{"type": "text", "text": words}]


def chained(entries, key, parent):
    return [{key: f"e{n}", parent: f"e{n - 1}" if n else None, **e} for n, e in enumerate(entries)]


def uses():
    return [{"type": "tool_use", "id": i, "name": "read", "input": a} for i, a, *_ in READS]


def results():
    return [
        {"type": "tool_result", "tool_use_id": i, "content": out, "is_error": failed}
        for i, _, out, failed in READS
    ]


def claude_code():
    def line(role, blocks, id=None, **more):
        usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5}
        message = {"role": role, "content": blocks, "id": id, "usage": usage}
        return {"type": role, "message": message, **more}

    lines = [
        line("user", ASK),
        *(line("assistant", [block], "r1") for block in text(LOOK) + uses()),
        *(line("user", [block]) for block in results()),
        line("assistant", text(FOUND), "r2"),
        {
            "type": "system",
            "subtype": "compact_boundary",
            "parentUuid": None,
            "logicalParentUuid": "e6",
            "compactMetadata": {"trigger": "auto", "preTokens": 105},
        },
        line("user", SUMMARY, isCompactSummary=True),
        line("user", AGAIN),
        line("assistant", text(DONE), "r3"),
    ]
    return chained(lines, "uuid", "parentUuid")


def responses_items():
    def message(role, words):
        return {"type": "message", "role": role, "content": [{"type": "input_text", "text": words}]}

    return [
        message("user", ASK),
        message("assistant", LOOK),
        *(
            {"type": "function_call", "call_id": i, "name": "read", "arguments": json.dumps(a)}
            for i, a, *_ in READS
        ),
        *({"type": "function_call_output", "call_id": i, "output": o} for i, _, o, _ in READS),
        message("assistant", FOUND),
        message("user", AGAIN),
        message("assistant", DONE),
    ]


def codex():
    items = [{"type": "response_item", "payload": item} for item in responses_items()]
    info = {"last_token_usage": {"input_tokens": 100}, "model_context_window": 5000}
    replacement = [items[0]["payload"], {"role": "user", "content": text(SUMMARY)}]
    return [
        {"type": "session_meta", "payload": {"base_instructions": {"text": "Be brief."}}},
        *items[:6],
        {"type": "event_msg", "payload": {"type": "token_count", "info": info}},
        items[6],
        {"type": "compacted", "payload": {"message": SUMMARY, "replacement_history": replacement}},
        *items[7:],
    ]


def pi():
    def message(role, blocks, **more):
        return {"type": "message", "message": {"role": role, "content": blocks, **more}}

    calls = [{"type": "toolCall", "id": i, "name": "read", "arguments": a} for i, a, *_ in READS]
    entries = [
        message("user", ASK),
        message("assistant", text(LOOK) + calls, usage={"input": 10, "cacheRead": 90}),
        *(message("toolResult", text(o), toolCallId=i, isError=e) for i, _, o, e in READS),
        message("assistant", text(FOUND)),
        {"type": "compaction", "summary": SUMMARY, "firstKeptEntryId": "e4", "tokensBefore": 105},
        message("user", AGAIN),
        message("assistant", text(DONE)),
    ]
    return [{"type": "session", "version": 3, "id": "s"}, *chained(entries, "id", "parentId")]


def opencode():
    tools = [
        {
            "type": "tool",
            "id": f"prt_{i}",
            "callID": i,
            "tool": "read",
            "state": {"input": a, "status": "error", "error": out}
            if failed
            else {"input": a, "status": "completed", "output": out, "time": {}},
        }
        for i, a, out, failed in READS
    ]
    messages = [
        ("user", text(ASK), {}),
        ("assistant", text(LOOK) + tools, {"tokens": {"input": 10, "cache": {"read": 90}}}),
        ("assistant", text(FOUND), {}),
        ("user", [{"type": "compaction", "auto": True, "tail_start_id": "m2"}], {}),
        ("assistant", text(SUMMARY), {"summary": True, "parentID": "m3", "finish": "stop"}),
        ("user", text(AGAIN), {}),
        ("assistant", text(DONE), {}),
    ]
    return {
        "info": {"id": "ses_1"},
        "messages": [
            {"info": {"id": f"m{n}", "role": r, "time": {"created": 10 * n}, **more}, "parts": p}
            for n, (r, p, more) in enumerate(messages)
        ],
    }


def opencode_v2():
    tools = [
        {
            "type": "tool",
            "id": i,
            "name": "read",
            "state": {"input": a, "status": "error", "error": {"message": out}}
            if failed
            else {"input": a, "status": "completed", "content": text(out)},
        }
        for i, a, out, failed in READS
    ]
    rows = [
        {"type": "user", "text": ASK},
        {"type": "assistant", "content": text(LOOK) + tools, "tokens": {"input": 100}},
        {"type": "assistant", "content": text(FOUND)},
        {"type": "compaction", "summary": SUMMARY, "recent": "[Assistant]: ..."},
        {"type": "user", "text": AGAIN},
        {"type": "assistant", "content": text(DONE)},
    ]
    return [{"id": f"m{n}", "time": {"created": n + 1}, **row} for n, row in enumerate(rows)]


def cline():
    messages = [
        {"role": "user", "content": text(ASK)},
        {"role": "assistant", "content": text(LOOK) + uses(), "metrics": {"inputTokens": 100}},
        {"role": "user", "content": results()},
        {"role": "assistant", "content": text(FOUND)},
        {"role": "user", "content": text(AGAIN)},
        {"role": "assistant", "content": text(DONE)},
    ]
    listed = [{"id": f"m{n}", **message} for n, message in enumerate(messages)]
    return {"version": 1, "sessionId": "s", "system_prompt": "Be brief.", "messages": listed}


def gemini_cli():
    calls = [
        {
            "id": i,
            "name": "read",
            "args": a,
            "result": [{"functionResponse": {"response": {"error" if failed else "output": out}}}],
        }
        for i, a, out, failed in READS
    ]
    messages = [
        {"type": "user", "content": [{"text": ASK}]},
        {"type": "gemini", "content": LOOK, "toolCalls": calls, "tokens": {"input": 100}},
        {"type": "gemini", "content": FOUND},
        {"type": "user", "content": AGAIN},
        {"type": "info", "content": "Request cancelled."},
        {"type": "gemini", "content": DONE},
    ]
    listed = [{"id": f"m{n}", **message} for n, message in enumerate(messages)]
    return {"sessionId": "s", "projectHash": "h", "messages": listed}


def copilot_cli():
    asked = [{"toolCallId": i, "name": "read", "arguments": a} for i, a, *_ in READS]
    events = [
        ("session.start", {}),
        ("user.message", {"content": ASK}),
        ("assistant.message", {"content": LOOK, "toolRequests": asked}),
        *(
            (
                "tool.execution_complete",
                {"toolCallId": i, "success": not e, "result": {"content": o}},
            )
            for i, _, o, e in READS
        ),
        ("session.compaction_start", {}),
        ("assistant.message", {"content": FOUND}),
        ("session.compaction_complete", {"success": True, "summaryContent": SUMMARY}),
        ("user.message", {"content": AGAIN}),
        ("assistant.message", {"content": DONE}),
    ]
    return [{"type": kind, "data": data} for kind, data in events]


def chat():
    calls = [
        {"id": i, "type": "function", "function": {"name": "read", "arguments": json.dumps(a)}}
        for i, a, *_ in READS
    ]
    return [
        {"role": "user", "content": ASK},
        {"role": "assistant", "content": LOOK, "tool_calls": calls},
        *({"role": "tool", "tool_call_id": i, "content": out} for i, _, out, _ in READS),
        {"role": "assistant", "content": FOUND},
        {"role": "user", "content": AGAIN},
        {"role": "assistant", "content": DONE},
    ]


def nemo_gym():
    first, *rest = responses_items()
    return {"responses_create_params": {"input": [first]}, "response": {"output": rest}}


SESSIONS = {
    "Claude Code": claude_code,
    "Cline": cline,
    "Codex": codex,
    "Copilot CLI": copilot_cli,
    "Gemini CLI": gemini_cli,
    "NeMo Gym": nemo_gym,
    "OpenCode": opencode,
    "OpenCode V2": opencode_v2,
    "Pi": pi,
    "SWE-agent": lambda: {"history": chat()},
    "mini-swe-agent": lambda: {"trajectory_format": "mini-swe-agent-1.1", "messages": chat()},
    "tau-bench": lambda: {"traj": chat()},
}


def dumped(value):
    """A list as JSON Lines, anything else as one document."""
    records = value if isinstance(value, list) else [value]
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def saved(folder, value, name="session"):
    (folder / name).write_text(dumped(value), encoding="utf-8")
    return folder / name


def sample(name):
    return json.loads(gzip.decompress((SAMPLES / f"{name}.json.gz").read_bytes()))


def history_of(transcript):
    wire = wire_format(transcript.format)
    return read_history(wire.open(transcript.body).items, wire.read)


def said(message):
    return message.results[0].text if message.results else message.text


def sent(transcript, length=None):
    """The rows that the agent sent once it had `length` messages; by default, all of them."""
    history = history_of(transcript)
    length = len(history) if length is None else length
    cuts = [cut for cut in transcript.cuts if cut.length <= length]
    rows = project(history, cuts[-1] if cuts else None, wire_format(transcript.format).read)
    return [row for row in rows if row.index is None or row.index < length]


def view(transcript):
    return [said(row.message) for row in sent(transcript)]
