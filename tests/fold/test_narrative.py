"""With a summariser: written ahead of the cut, used if it is ready, and never waited for."""

import threading

import pytest

from tests.fold.talk import Talk
from tests.policies.conversations import output, said, step, user

DECISIONS = "Decisions so far"
VERDICT = "the mirror rejects uploads over 2 GB"


class Prompt(Talk):
    """Leaves the writer time to finish between steps, as a model's reply does."""

    def send(self):
        before = set(threading.enumerate())
        prepared = super().send()
        for thread in set(threading.enumerate()) - before:
            if thread.name.endswith("(_write)"):
                thread.join()
        return prepared


def opened(talk):
    log = step("bash", f"{output('upload', 200)}\n{VERDICT}", command="./publish")
    return talk.add(user("Publish it."), log, said("I will split the archive."), user("Do."))


@pytest.mark.parametrize("cuts", [1, 4])
def test_it_is_written_from_the_originals_with_the_ends_of_long_results(cuts):
    prompts = []

    def summarizer(messages):
        prompts.append(messages[-1]["content"])
        return f"- Split the archive (note {len(prompts)})."

    talk = opened(Prompt(cuts=cuts, summarizer=summarizer)).work()
    assert VERDICT in prompts[0] and "I will split the archive." in prompts[-1]
    assert not any("Split the archive (note" in prompt for prompt in prompts)
    assert f"(note {len(prompts)})" in talk.section(DECISIONS)


def test_a_turn_never_waits_and_a_narrative_that_comes_too_late_is_not_used():
    asked, release = threading.Event(), threading.Event()

    def summarizer(messages):
        late = not asked.is_set()
        asked.set()
        release.wait()
        return "- Too late." if late else ""

    talk = opened(Talk(summarizer=summarizer)).work()
    assert asked.wait(10) and talk.section(DECISIONS) == ""
    release.set()
    assert "Too late" not in talk.work().fold


@pytest.mark.parametrize("reply", ["", RuntimeError("429: rate limited")])
def test_a_summariser_that_fails_costs_nothing(reply):
    def summarizer(messages):
        if isinstance(reply, Exception):
            raise reply
        return reply

    failing = opened(Prompt(summarizer=summarizer)).work()
    assert failing.fold == Talk().add(failing.messages).send().request["messages"][1]["content"]
