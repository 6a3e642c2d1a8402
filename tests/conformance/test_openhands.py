"""OpenHands' recorded decisions. `docs/policies.md` lists what is not compared, and why."""

import re
from itertools import groupby
from math import ceil

import pytest

from backfold import SummaryError
from backfold.core.messages import Call
from backfold.core.rows import note
from backfold.policies import OpenHands, ported
from backfold.policies.openhands import policy as openhands
from backfold.policies.openhands.events import Event, enforced, events_of, messages_of, safe_cuts
from tests.conformance.stage import Stage, assert_digest, cases, failing


def lowered(situation, messages):
    """Adjacent user messages are one."""
    everything = [*situation.frame.system, *messages]
    for role, run in groupby(everything, key=lambda message: message.role):
        run = list(run)
        yield from [run] if role == "user" else ([message] for message in run)


def portable_count(situation, messages=None):
    """The counter that stood in for a tokenizer when the vectors were recorded."""
    total = 0
    messages = [row.message for row in situation.rows] if messages is None else messages
    for run in lowered(situation, messages):
        chars = sum(len(part.text) for message in run for part in message.parts)
        total += 4 + ceil((chars + sum(len(call.name) for call in run[0].calls)) / 4)
    return total


@pytest.fixture(autouse=True)
def _portable_counter(monkeypatch):
    monkeypatch.setattr(openhands, "count", portable_count)


class Log:
    """A vector's messages and markers, and the ids that OpenHands gives their events."""

    def __init__(self, case):
        items = [dict(message) for message in case["messages"]]
        for item in items:
            if "thinking" in item:
                item["thinking_blocks"] = [{"thinking": item.pop("thinking"), "signature": "sig"}]
        self.stage, self.cause = Stage("chat", items), "auto"
        self.summaries = {case["summary"]: "new-summary"}
        lengths = {item["id"]: length for length, item in enumerate(items)}
        for marker in case["markers"]:
            self.cause = "manual" if marker["kind"] == "request" else "auto"
            if marker["kind"] == "condensation":
                self.summaries[marker["summary"]] = f"{marker['id']}-summary"
                self.stage.record(
                    lengths[marker["after"]], lambda rows, m=marker: self.replay(rows, m)
                )

    def replay(self, rows, marker):
        forgotten = set(marker["forgotten_event_ids"])
        left = []
        for row in rows:
            gone = [event for event in events_of([row]) if self.id(event) in forgotten]
            if len(gone) < len(list(events_of([row]))):
                parts = {row.message.parts.index(event.part): None for event in gone}
                left.append(row.edited(parts, "forgotten") if parts else row)
        if marker["summary"] is not None and marker["summary_offset"] is not None:
            before = list(events_of(left))[: marker["summary_offset"] - 1]
            left.insert(
                len({event.row for event in before}), note(marker["summary"], ported.SUMMARY)
            )
        return left

    def id(self, event):
        if event.row is None:
            return self.stage.items[0]["id"]
        if event.row.index is None:
            return self.summaries[event.row.message.text]
        source = event.row.source
        call = f".{source.calls.index(event.part)}" if isinstance(event.part, Call) else ""
        return source.item["id"] + call


def view(rows):
    return [Event(), *events_of(enforced(rows))]


def previews(request):
    return re.findall(r"<EVENT>\n(.*?)\n</EVENT>", request.transcript, re.DOTALL)


@cases("openhands")
def test_decisions(case):
    settings, expected, log = case["settings"], case["expected"], Log(case)
    policy = OpenHands(**{key: settings[key] for key in ("max_size", "keep_first", "max_tokens")})
    situation = log.stage.situation(settings["agent_max_input_tokens"], cause=log.cause)
    events, asked = view(situation.rows), log.stage.asked
    tokens = portable_count(situation, messages_of(events))

    assert list(map(log.id, events)) == expected["view_ids"]
    assert safe_cuts(events) == expected["manipulation_indices"]
    assert tokens == expected["tokens"]
    assert policy.pressures(situation, len(events), tokens) == expected["reasons"]

    def summarizer(request):
        fails = len(asked) <= settings["summarizer_failures"]
        return failing(request) if fails else case["summary"] or ""

    plan = log.stage.plan(policy, situation, summarizer)
    if expected["summary_input"]:
        assert_digest("\n".join(previews(asked[0])), expected["summary_input"])
    if asked and not case["summary"]:  # OpenHands forgets the events and keeps nothing of them.
        assert plan is None or isinstance(plan, SummaryError)
        return
    assert [max(map(len, previews(each))) for each in asked] == expected["longest_event_chars"]
    if expected["outcome"] != "condensation":
        assert (
            plan is None if expected["outcome"] == "unchanged" else isinstance(plan, SummaryError)
        )
        return

    after = view(plan.rows)
    ids = list(map(log.id, after))
    assert plan.reason.startswith("hard reset") == expected["hard_reset"]
    assert {*expected["view_ids"]} - {*ids} == {*expected["forgotten_ids"]}
    assert ids.index("new-summary") == expected["summary_offset"]
    assert ids == expected["view_ids_after"]
    assert portable_count(situation, messages_of(after)) == expected["tokens_after"]
    roles = [message["role"] for message in log.stage.request(plan, situation)["messages"]]
    wanted = [each.partition(":")[0] for each in expected["lowered_after"]]
    assert merged(roles) == wanted


def merged(roles):
    return [each for role, run in groupby(roles) for each in ([role] if role == "user" else run)]
