"""Whatever a body holds, only Backfold's own errors escape."""

import os
import random
import re
from copy import deepcopy
from pathlib import Path

import pytest

import backfold.wire
from backfold import BackfoldError, LimitError
from backfold.wire import FORMATS as WIRES
from backfold.wire.detection import detect
from tests.support.formats import FORMATS
from tests.wire.builders import body_in, compactor_for, image, items, png, reply, result, user, work

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "500"))
# The readers' own vocabulary, so that a mutation reaches their rarer branches.
_SOURCES = (path.read_text() for path in sorted(Path(backfold.wire.__file__).parent.glob("*.py")))
WORDS = sorted({word for source in _SOURCES for word in re.findall(r'"(\w{2,30})"', source)})
ATOMS = (None, True, 0, -1, 1.5, float("nan"), 10**30, "", " ", "\ud800", "data:,", "{")


def junk(rng, depth=0):
    match rng.randrange(2 if depth > 2 else 4):
        case 0:
            return rng.choice(ATOMS)
        case 1:
            return rng.choice(WORDS)
        case 2:
            return [junk(rng, depth + 1) for _ in range(rng.randrange(3))]
    return {
        rng.choice(("type", rng.choice(WORDS))): junk(rng, depth + 1)
        for _ in range(rng.randrange(4))
    }


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for each in value.values() if isinstance(value, dict) else value:
            yield from containers(each)


def mutate(rng, body):
    holder = rng.choice([body, *containers(body)])
    keys = list(holder) if isinstance(holder, dict) else range(len(holder))
    if keys and rng.random() < 0.2:
        del holder[rng.choice(keys)]
    elif keys and rng.random() < 0.6:
        holder[rng.choice(keys)] = junk(rng)
    elif isinstance(holder, dict):
        holder[rng.choice(WORDS)] = junk(rng)
    else:
        holder.append(junk(rng))


@pytest.mark.parametrize("format", FORMATS)
def test_mutated_bodies(format):
    shot = [{"type": "text", "text": "See."}, image(png(9, 9))]
    ending = [
        reply("a", "b", text="Both.", thought="Hm."),
        result("a", shot),
        result("b"),
        user(shot),
    ]
    history = [*work(0), reply("big"), result("big", "many words " * 4_000), *ending]
    sound, compactor, changed = body_in(format, history), compactor_for(format), 0
    for seed in range(ROUNDS):
        rng, body = random.Random(seed), deepcopy(sound)
        for _ in range(rng.randint(1, 3)):
            mutate(rng, body)
        before = repr(body)
        assert detect(body) in FORMATS
        try:
            prepared = compactor.prepare(body)
        except BackfoldError:
            continue
        finally:
            assert repr(body) == before
        compactor.observe(prepared, {"usage": junk(rng), "usageMetadata": junk(rng)})
        assert not prepared.changed or WIRES[format].validate(prepared.request) == [], seed
        changed += prepared.changed
    assert changed > ROUNDS / 5


@pytest.mark.parametrize("format", FORMATS)
def test_nesting_past_the_limit_is_refused(format):
    body = body_in(format, work(1))
    inner = items(body, format)[-1]
    for _ in range(100_000):
        inner = inner.setdefault("more", {})
    with pytest.raises(LimitError, match="nested"):
        compactor_for(format).prepare(body)
