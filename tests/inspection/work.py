"""A seeded coding session, and a way to run the commands."""

import json
import random

from click.testing import CliRunner

from backfold.cli import main


def session(steps=40, seed=0):
    """Each step reads a file of its own. Every fifth then edits a line from an earlier one."""
    rng = random.Random(seed)
    messages = [
        {"role": "system", "content": "You fix bugs."},
        {"role": "user", "content": "Make the ledger tests pass."},
    ]
    for step in range(steps):
        name, given, output = "read_file", {"path": f"src/part_{step}.py"}, listing(step, rng)
        if step % 5 == 4:
            old = rng.randrange(step // 5 * 5, step) if step < 10 else rng.randrange(4)
            name, output = "edit_file", "Edited."
            given = {"path": f"src/part_{old}.py", "old": line(old, step % 3), "new": "pass"}
        call = {"name": name, "arguments": json.dumps(given)}
        calls = [{"id": f"call_{step}", "type": "function", "function": call}]
        messages.append({"role": "assistant", "content": f"Step {step}.", "tool_calls": calls})
        messages.append({"role": "tool", "tool_call_id": f"call_{step}", "content": output})
    return {"model": "gpt-4o", "messages": messages}


def line(step, number):
    return f"balance_{step}_{number} = settle(entries, rounding={number})"


def listing(step, rng):
    return "\n".join(line(step, number) for number in range(rng.randrange(20, 60)))


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def answer(*arguments, status=0):
    return json.loads(run(*arguments, status=status).stdout)
