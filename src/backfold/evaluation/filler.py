"""The history around the planted facts, as endless steps: generated, or from real sessions."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import count, cycle, islice
from random import Random

from backfold.core.errors import FormatError
from backfold.core.history import snapshot
from backfold.core.messages import Call, Json, to_json
from backfold.evaluation.chat_form import CHAT, reply, result
from backfold.evaluation.provider import still_waiting
from backfold.evaluation.wordings import ERRORS, Wordings

Step = list[Json]

_NOUNS = "order batch cache route quota token queue stock price label shelf index audit".split()  # noqa: SIM905
_VERBS = "load merge check build parse store count split".split()  # noqa: SIM905
_MAX_RESULT_CHARS = 9_000


def user(text: str) -> Json:
    return {"role": "user", "content": text}


def exchange(call_id: str, tool: str, arguments: Json, output: str) -> Step:
    return [reply("", Call(call_id, tool, to_json(arguments))), result(call_id, output)]


def name(random: Random) -> str:
    return f"{random.choice(_NOUNS)}_{random.choice(_NOUNS)}{random.randrange(100)}"


def error_code(random: Random) -> str:
    return f"E{random.randrange(10_000, 100_000)}"


def team(random: Random) -> str:
    return f"team-{random.choice(_NOUNS)}-{random.randrange(100, 1_000)}"


def log(random: Random, chars: int) -> list[str]:
    """Lines of a build's output, about `chars` long together."""
    return [
        f"{random.choice(_VERBS)} {name(random)}: {random.randrange(9_000)} rows in "
        f"{random.randrange(900)} ms"
        for _ in range(chars // 42)
    ]


def generated(random: Random, words: Wordings, limit: int) -> Iterator[Step]:
    """Chores on other modules, with rules, pastes and errors that resemble the planted ones."""
    most = min(_MAX_RESULT_CHARS, limit // 3)
    ids = (f"call_{number}" for number in count())
    while True:
        module = name(random)
        chore = random.choice(words.chores).format(module=module)
        if random.random() < 0.25:
            chore += " " + words.first_rule.format(service=module, reviewer=team(random))
        if random.random() < 0.1:
            chore = "\n".join([chore, *log(random, random.randrange(most))])
        yield [user(chore)]
        for _ in range(random.randint(1, 3)):
            path, source = f"src/{module}/{name(random)}.py", _source(random, most)
            yield exchange(next(ids), "read_file", {"path": path}, "\n".join(source))
            line = random.choice(source[1::3])
            edit = {"path": path, "old_text": line, "new_text": f"{line} or []"}
            yield exchange(next(ids), "edit_file", edit, f"Edited {path}.")
        command = {"command": f"make verify MODULE={module}"}
        if random.random() < 0.3:
            error = random.choice(ERRORS).format(service=module, code=error_code(random), number=7)
            output = "\n".join([*log(random, random.randrange(most)), error, "exit code 1"])
            yield exchange(next(ids), "run", command, output)
        if random.random() < 0.85:
            output = "\n".join([*log(random, random.randrange(most)), "exit code 0"])
            yield exchange(next(ids), "run", command, output)
        yield [reply(f"I have been through {module}.")]


def _source(random: Random, most: int) -> list[str]:
    lines = []
    for _ in range(1 + random.randrange(most) // 105):
        given, made, verb = name(random), name(random), random.choice(_VERBS)
        lines += [
            f"def {verb}_{made}({given}):",
            f"    {made} = {random.choice(_VERBS)}_{name(random)}({given})",
            f"    return {made}",
        ]
    return lines


def real_steps(bodies: Sequence[Json]) -> list[Step]:
    """The well-paired steps of conversations in chat form, without their system text."""
    steps: list[Step] = []
    for item in (item for body in bodies for item in CHAT.open(body).items):
        if item["role"] == "tool" and steps:
            steps[-1].append(item)
        else:
            steps.append([item])
    steps = [step for step in steps if step[0]["role"] in ("user", "assistant") and _sound(step)]
    if not any(step[0]["role"] == "assistant" for step in steps):
        raise FormatError("The transcripts hold no whole reply to plant facts among. Give others.")
    return steps


def _sound(step: Step) -> bool:
    messages = [CHAT.read(item) for item in step]
    start: tuple[str, ...] | None = ()
    return not any(m.flaw for m in messages) and reduce(still_waiting, messages, start) == ()


def replayed(random: Random, steps: Sequence[Step]) -> Iterator[Step]:
    """From a random place on, round and round. Calls get new ids, so that none repeats."""
    for number, step in enumerate(islice(cycle(steps), random.randrange(len(steps)), None)):
        first, *results = copy = snapshot(step)
        for call in first.get("tool_calls") or ():
            call["id"] = f"{number}_{call['id']}"
        for item in results:
            item["tool_call_id"] = f"{number}_{item['tool_call_id']}"
        yield copy
