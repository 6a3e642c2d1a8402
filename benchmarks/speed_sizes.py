"""Each operation on three sizes of input, in milliseconds and in parses of that input."""

import gc
import json
import tempfile
import time
import tracemalloc
from pathlib import Path

from workloads import repeated

from backfold import Compactor
from backfold.evaluation.comparison import compare
from backfold.evaluation.contestants import DEFAULT_POLICIES, Settings, contestant
from backfold.evaluation.replay import Recording, reply_positions
from backfold.policies import policy_named
from backfold.wire import FORMATS
from tests.support.formats import ITEMS, convert

WINDOW = 64_000
SMALL_MESSAGES = 30


def timed(function, *arguments):
    gc.collect()
    start = time.process_time()
    function(*arguments)
    return 1_000 * (time.process_time() - start)


def cold_and_warm(body, **settings):
    """A new compactor's first step; then the best of three steps on freshly parsed bodies."""
    key = ITEMS[settings.get("format", "chat")]
    text = json.dumps(body)
    with Compactor(WINDOW, **settings) as compactor:
        cold, warm = timed(compactor.prepare, json.loads(text)), []
        for extra in range(1, 4):
            fresh = json.loads(text)
            for number in range(extra):
                said = f"And now part {number}."
                content = {"parts": [{"text": said}]} if key == "contents" else {"content": said}
                fresh[key].append({"role": "user", **content})
            warm.append(timed(compactor.prepare, fresh))
    return cold, min(warm)


def after_restart(body):
    def first_step(store):
        with Compactor(WINDOW, store=store) as compactor:
            compactor.prepare(body)

    with tempfile.TemporaryDirectory() as folder:
        first_step(Path(folder, "archive.db"))
        return timed(first_step, Path(folder, "archive.db"))


def comparing(body):
    settings = Settings.of(WINDOW)
    compare([Recording.of("", body, settings)], [contestant("fold")], settings)


def measures(body):
    text = json.dumps(body)
    found = {"One `json.loads`": min(timed(json.loads, text) for _ in range(3))}
    found["Cold `prepare` after a restart"] = after_restart(body)
    for name in FORMATS:
        times = cold_and_warm(convert(body, name), format=name)
        found[f"Cold `prepare`, {name}"], found[f"Warm, freshly parsed, {name}"] = times
    for name in DEFAULT_POLICIES[1:]:
        summarizer = (lambda _: "A summary.") if policy_named(name).needs_summarizer else None
        times = cold_and_warm(body, policy=name, summarizer=summarizer)
        found[f"Cold `prepare`, {name}"], found[f"Warm, freshly parsed, {name}"] = times
    found["`compare`, fold alone"] = timed(comparing, body)
    return found


def peak_memory(text):
    """Of parsing a request and preparing it, in multiples of its size. SQLite's is not seen."""
    tracemalloc.start()
    with Compactor(WINDOW) as compactor:
        compactor.prepare(json.loads(text))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / len(text)


def up_to_a_reply(body, most=None):
    positions = reply_positions(body["messages"][:most])
    return {**body, "messages": body["messages"][: positions[-1]]}


def table(sessions):
    body = sessions[0]
    small = up_to_a_reply(body, SMALL_MESSAGES)
    bodies = [small, up_to_a_reply(body), up_to_a_reply(repeated(body, 10))]
    texts = [json.dumps(each) for each in bodies]
    measures(small)  # Lazy imports are no part of a step.
    gc.freeze()
    columns = [measures(each) for each in bodies]
    sizes = [f"{len(text) / 1e6:.2f} MB" for text in texts]
    rows = [["64k window: ms (parses)", *sizes, "Growth at 10x"]]
    for name in columns[0]:
        cells = [f"{c[name]:,.2f} ({c[name] / c['One `json.loads`']:,.1f})" for c in columns]
        rows.append([name, *cells, f"{columns[2][name] / columns[1][name]:.1f}x"])
    peaks = [f"{peak_memory(text):.1f}x" for text in texts]
    return [*rows, ["Peak memory over input, cold `prepare`", *peaks, ""]]
