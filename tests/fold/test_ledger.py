"""The state of the work comes from results, and claims no more than they show."""

import pytest

from backfold import Fold, SettingsError
from tests.fold.talk import Talk
from tests.policies.conversations import output, said, step, user

FAILED = "Failed, and not seen to succeed since"
ERROR = "FAILED tests/test_tax.py::test_rounding - AssertionError: 10.05 != 10.04"


def edit(path, result, old="rate = 1", new="rate = 2"):
    return step("edit", result, path=path, old_string=old, new_string=new)


def test_an_open_failure_keeps_its_exact_line_from_the_end_of_a_long_result(talk):
    log = f"{output('passed', 400)}\n{ERROR}\nExit code: 1"
    talk.add(user("Fix the tests."), step("bash", log, command="pytest -q")).work()
    assert "- pytest -q → exit 1" in talk.section(FAILED) and ERROR in talk.section(FAILED)


@pytest.mark.parametrize("again", ["pytest tests/test_tax.py", "cd . && pytest 2>&1 | tail -3"])
def test_a_failure_that_was_fixed_is_not_shown_as_open(start, again):
    talk = start().add(user("Fix the tests."))
    talk.add(step("bash", f"{ERROR}\nExit code: 1", command="pytest tests/test_tax.py"))
    talk.add(edit("tax.py", "Updated."), step("bash", "9 passed\nExit code: 0", command=again))
    assert talk.work().section(FAILED) == ""


def test_a_narrower_success_does_not_close_a_wider_failure(talk):
    talk.add(user("Fix the tests."), step("bash", f"{ERROR}\nExit code: 1", command="pytest"))
    talk.add(step("bash", "1 passed\nExit code: 0", command="pytest tests/test_vat.py")).work()
    assert ERROR in talk.section(FAILED)


def test_an_attempt_is_no_success(talk):
    killed = "Migrated 40 tables successfully\nCommand timed out after 120 seconds"
    talk.add(user("Migrate."), step("bash", killed, command="./migrate"))
    talk.add(edit("refused.py", "Error: the text was not found in the file."))
    talk.add(edit("silent.py", "…"), step("bash", "All good", command="./verify")).work()
    assert "./migrate → stopped before it finished" in talk.section(FAILED)
    assert "- refused.py: 1 failed; the last failed" in talk.section("Files changed")
    assert "- silent.py: 1 unconfirmed" in talk.section("Files changed")
    assert "./verify → outcome not stated" in talk.section("Recent calls")


def test_a_file_that_speaks_of_errors_is_no_failure(talk):
    talk.add(user("Read it."), step("bash", f"{ERROR}\nExit code: 0", command="cat old.log"))
    assert talk.work().section(FAILED) == ""


def test_the_plan_is_carried_in_its_latest_state(talk):
    def plan(*states):
        todos = [{"content": f"Step {n}", "status": state} for n, state in enumerate(states)]
        return step("TodoWrite", "Saved.", todos=todos)

    talk.add(user("Go."), plan("in_progress", "pending"), plan("completed", "in_progress")).work()
    assert talk.section("Plan").split("\n")[1:3] == [
        "- [completed] Step 0",
        "- [in_progress] Step 1",
    ]


def test_reading_the_same_text_again_and_again_is_listed_and_reported(talk):
    talk.add(user("Study it."), said("The retry limit lives in net.py."), user("Change it."))
    talk.add(*[step("read", output("net", 20), path="net.py") for _ in range(3)]).work()
    assert "The retry limit lives in net.py." in talk.fold
    assert "may need a larger window" in talk.prepared.explain()
    assert "- net.py (the same text 3 times)" in talk.section("Files read")


def test_a_tool_of_ones_own_can_be_declared():
    work = [user("Go."), step("put_blob", "Saved.", path="a.cfg", content="port = 1")]
    assert Talk().add(*work).work().section("Files changed") == ""
    declared = Talk(policy=Fold(tools={"put_blob": "edit"})).add(*work).work()
    assert "- a.cfg: 1 applied" in declared.section("Files changed")
    with pytest.raises(SettingsError, match="Choose from read, edit"):
        Fold(tools={"put_blob": "write"})


def test_an_unknown_tool_is_listed_with_its_failure(talk):
    refusal = "Error: reservation ZFA04Y is basic economy and cannot be changed"
    talk.add(user("Rebook me."), step("update_flights", refusal, reservation_id="ZFA04Y")).work()
    assert refusal in talk.section(FAILED) and "update_flights" in talk.section(FAILED)


@pytest.mark.parametrize("bare", [("functionCall", "functionResponse"), ("functionResponse",)])
def test_gemini_calls_without_ids_get_their_own_results(bare):
    class Anonymous(Talk):
        @property
        def body(self):
            body = super().body
            for part in (part for content in body["contents"] for part in content["parts"]):
                for kind in bare:
                    part.get(kind, {}).pop("id", None)
            return body

    good, bad = (
        step("bash", "Exit code: 0", command="make"),
        step("bash", "Exit code: 2", command="lint"),
    )
    good[0]["tool_calls"] += bad[0]["tool_calls"]
    talk = Anonymous("gemini").add(user("Build."), good, bad[1]).work()
    assert "make → exit 0" in talk.fold and "lint → exit 2" in talk.section(FAILED)
