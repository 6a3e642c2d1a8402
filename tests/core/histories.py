"""Random conversations with all that real ones hold, growing a step at a time."""

import json

from tests.wire.builders import image, png, reply, result, user

WORDS = "the cache was cold so a worker read its queue again and wrote one block".split()  # noqa: SIM905


def text(rng, lines):
    kind = rng.random()
    if kind < 0.1:
        return "".join(rng.choices("設定を確認して再度実行してください\n", k=12 * lines))
    if kind < 0.2:
        return "\n".join(rng.randbytes(8).hex() for _ in range(lines))
    odd = rng.choice(["", "", "```", "\r", "\0", "\U0001f600", "  "])
    return "\n".join(
        f"{odd}item_{rng.randrange(10**6)} " + " ".join(rng.choices(WORDS, k=6))
        for _ in range(lines)
    )


def grow(rng, history, flawed):
    """Adds a step, with a prompt now and then. Returns the prompts that it added."""
    number, prompts = rng.randrange(10**9), []
    if not history or rng.random() < 0.15:
        prompts.append(f"Please see to ticket {number}.")
        said = [{"type": "text", "text": prompts[0]}]
        said += [image(png(950, 950, number % 50))] if rng.random() < 0.3 else []
        history += [reply(text="That is done.")] if history else []
        history.append(user(said))
    ids = [f"c{number}x{n}" for n in range(rng.choice((1, 1, 1, 2, 5)))]
    asking = reply(*ids, text=rng.choice((None, "Next.")), thought=rng.choice((None, "Hm.")))
    for call in asking["tool_calls"]:
        call["function"] = _function(rng)
    sizes = (0, 2, 10, 10, 30, 30, 60) * 4 + (1_500,)
    results = [result(id, text(rng, rng.choice(sizes))) for id in rng.sample(ids, len(ids))]
    if flawed and rng.random() < 0.2:
        flaws = (results[1:], [*results, result("lost", "orphan")], results + results[:1])
        results = rng.choice(flaws) or [user("Stop.")]
    history += [asking, *results]
    return prompts


def _function(rng):
    path = f"src/part{rng.randrange(6)}.py"
    name, arguments = rng.choice(
        [
            ("read", {"path": path}),
            ("edit", {"path": path, "old_string": text(rng, 1), "new_string": text(rng, 2)}),
            ("bash", {"command": f"pytest {path} | tail -5"}),
            ("todowrite", {"todos": [{"content": "Test it", "status": "pending"}, 7]}),
            ("edit", {"path": 3, "edits": [None]}),
            ("lookup", {"id": rng.randrange(99)}),
        ]
    )
    return {"name": name, "arguments": json.dumps(arguments)}
