"""The agent keeps its place, and the user's rules outlive every cut."""

import random

import pytest

from backfold.core.policy import Pins
from backfold.engine.prepared import Options
from tests.fold.talk import Talk
from tests.policies.conversations import output, said, step, user
from tests.support.formats import ITEMS

EARLIER, LIVE = "What the user said before", "The live request"
RULES = [
    "Start each commit subject with the ticket number in square brackets.",
    "Los mensajes de commit van en presente y sin punto final.",
    "コミットメッセージの先頭にはチケット番号を付けてください。",
    "Сообщения коммитов пишем по-английски, без эмодзи.",
    "Käytä commit-viesteissä imperatiivia ja mainitse tiketin numero.",
]


def chatter(count, seed=0):
    rng = random.Random(seed)
    verbs = ["Check", "Rename", "Tidy", "Look at", "Explain", "Format", "Test", "Move"]
    things = ["parser", "cache", "router", "logger", "schema", "client", "worker", "queue"]
    for n in range(count):
        text = f"{rng.choice(verbs)} the {rng.choice(things)} near line {n}, then the next one."
        yield [user(text), said("Done.")]


def test_a_finished_task_is_history_and_the_next_one_is_live(talk):
    first, second = "Rename the CSV exporter.", "Now add paging to /orders."
    talk.add(user(first), step("bash", "Exit code: 0", command="git mv csv.py export.py"))
    talk.add(said("The exporter is now export.py."), user(second)).work()
    assert first in talk.section(EARLIER) and first not in talk.section(LIVE)
    assert second in talk.section(LIVE) and second not in talk.section(EARLIER)
    assert "To [1]: The exporter is now export.py." in talk.section("Your closing replies")


def test_a_cut_in_mid_task_leaves_it_open_with_its_edits_and_newest_step(talk):
    talk.add(user("Port all three handlers."))
    for name in ("login", "logout"):
        talk.add(step("edit", "Updated.", path=f"{name}.py", old_string="a", new_string="b"))
    talk.work()
    assert "Port all three handlers." in talk.section(LIVE)
    assert "- logout.py: 1 applied\n- login.py: 1 applied" in talk.section("Files changed")
    assert talk.items[-2:] == talk.body[ITEMS[talk.format]][-2:]


def test_the_opening_request_never_looks_unanswered(talk):
    talk.add(user("Drop the staging database."), said("Dropped it."))
    talk.add(user("Write the release notes.")).work().add(said("Written."), user("Tag it.")).work()
    assert "[1] Drop the staging database." in talk.section(EARLIER)
    assert talk.section(LIVE).count("[") == 1 and "[3] Tag it." in talk.section(LIVE)


def test_a_request_that_was_interrupted_is_not_passed_off_as_answered(talk):
    talk.add(user("Upgrade the driver."), step("bash", "Exit code: 0", command="pip list"))
    talk.add(user("Stop, fix the typo first."), said("Fixed."), user("Go on.")).work()
    assert "[1, no reply of its own] Upgrade the driver." in talk.section(EARLIER)


def test_a_request_stays_live_when_a_program_sends_the_agent_back_to_work(talk):
    nudge = "<hook-feedback>The tests still fail.</hook-feedback>"
    talk.add(user("Make the tests pass."), said("I think that is all."), user(nudge)).work()
    assert "[1] Make the tests pass." in talk.section(LIVE)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("place", [0, 150, 450])
def test_a_rule_stated_once_outlives_hundreds_of_short_turns(rule, place):
    turns = list(chatter(900, place))
    turns.insert(place, [user(rule), said("Noted.")])
    talk = Talk(cuts=3).add(*turns, user("Commit it.")).work()
    assert rule in talk.section(EARLIER)
    assert "more had no room here" in talk.fold


def test_a_changed_rule_comes_later_and_the_fold_says_that_the_later_wins(talk):
    old, new = "Indent the YAML files with tabs.", "Indent the YAML files with two spaces."
    talk.add(user(old), said("Yes."), *chatter(400), user(new), said("Yes."), *chatter(400, 1))
    talk.add(user("Write ci.yml.")).work()
    assert talk.fold.find(old) < talk.fold.index(new)
    assert "the later one wins" in talk.section(EARLIER)


def test_a_rule_that_is_restored_stands_at_its_last_place(talk):
    for text in ("Use tabs.", "Use spaces.", "Use tabs."):
        talk.add(user(text), said("Yes."))
    talk.add(user("Write it.")).work()
    assert "[2] Use spaces.\n[3, said 2 times] Use tabs." in talk.section(EARLIER)


def test_what_a_program_injects_does_not_crowd_out_what_was_typed(talk):
    typed = [f"Request number {n} concerns module_{n}." for n in range(30)]
    for n, text in enumerate(typed):
        reminder = f"<system-reminder>\n{output(f'hook{n}', 40)}\n</system-reminder>"
        talk.add(user(f"{reminder}\n{text}"), said("Done."), user(reminder), said("Seen."))
    talk.work()
    assert all(text in talk.unquoted for text in typed)


def test_a_remark_in_the_middle_of_a_long_paste_stays(talk):
    remark = "Whatever you do, leave the billing tables alone until Friday."
    paste = f"{output('trace', 1_500)}\n{remark}\n{output('trace', 1_500)}"
    talk.add(user(paste), said("Understood."), user("Migrate.")).work()
    assert remark in talk.section(EARLIER)


def test_pinned_text_and_the_results_of_a_pinned_tool_stay_whole(talk):
    procedure = "\n".join(f"{n}. Sign off release gate {n}." for n in range(40))
    talk.options = Options(owner="local", pins=Pins(("No force pushes.",), frozenset({"runbook"})))
    talk.add(user("Release."), step("runbook", procedure, name="release")).work()
    assert procedure in talk.section("Pinned") and "No force pushes." in talk.section("Pinned")


def test_a_skill_that_cannot_fit_must_be_loaded_again(talk):
    talk.add(user("Deploy."), step("skill", output("procedure", 900), name="deploy")).work()
    assert "Load it again before any work" in talk.section("Instructions that were loaded")
