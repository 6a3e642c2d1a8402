"""What the fault tests run in a process of its own: `python -m tests.store.workers JOB STORE`.

Each job prints JSON. They fork, which is safe here, with no threads, and not under pytest.
"""

import json
import os
import random
import resource
import signal
import sys
import time
from contextlib import contextmanager
from itertools import count

from backfold import Compactor, Session, StoreError
from backfold.core.archive import Query
from tests.store.talk import WINDOW, SummaryOnly, body, shown_by, step, talk


def forked(work, *arguments):
    """Runs `work(say, *arguments)` in a child. Returns its id, and a file of what it says."""
    reading, writing = os.pipe()
    if process := os.fork():
        os.close(writing)
        return process, os.fdopen(reading)
    try:
        work(lambda value: os.write(writing, f"{json.dumps(value)}\n".encode()), *arguments)
    finally:
        os._exit(0)


def cut_for_ever(say, compactor, round):
    db = compactor.engine.archive.db
    transaction = db.transaction

    @contextmanager
    def announced(owner):
        say("writing")
        with transaction(owner):
            yield
        say("written")

    db.transaction = announced
    say("cutting")
    for number in count():
        say(shown_by(compactor.prepare(body(talk(f"topic{round}x{number}", 14)))))


def killed(store, rounds=200):
    """Half the kills are timed from the start of a cut, and half from the start of its write."""
    compactor, chance = Compactor(WINDOW, store=store), random.Random(9)
    process, pipe = forked(cut_for_ever, compactor, "warm")
    moments = [time.monotonic() for _ in zip(range(13), pipe, strict=False)]
    os.kill(process, signal.SIGKILL)
    cut, write = (moments[12] - moments[3]) / 3, (moments[11] - moments[10])
    Compactor(WINDOW).prepare(body(talk()))  # Children then start with everything loaded.
    shown, while_writing = [], 0
    for round in range(rounds):
        process, pipe = forked(cut_for_ever, compactor, round)
        said = [json.loads(pipe.readline()) for _ in range(1 + round % 2)]
        time.sleep(chance.uniform(0, 1.5 * write if round % 2 else 4 * cut))
        os.kill(process, signal.SIGKILL)
        assert os.waitpid(process, 0)[1] == signal.SIGKILL
        with pipe:
            said += [json.loads(line) for line in pipe if line.endswith("\n")]
        while_writing += said[-1] == "writing"
        new = [address for each in said if isinstance(each, list) for address in each]
        with Compactor(WINDOW, store=store) as reopened:
            assert all(reopened.recall(address) for address in new)
            reopened.engine.archive.conversations("local")
        shown += new
    return {"shown": shown, "while_writing": while_writing}


def racing(store):
    """Processes that each create the store, cut one conversation, and add to one session."""

    def race(say, number):
        compactor = Compactor(WINDOW, policy=SummaryOnly(), store=store, summarizer=summarizer)
        say(compactor.prepare(body(talk())).request["messages"][0])
        Compactor(WINDOW, store=store).prepare(body(talk(f"own{number}")))
        added = 0
        while added < 5:
            try:
                Session("one", store=store).append({"role": "user", "content": f"{number}.{added}"})
                added += 1
            except StoreError as error:
                assert "changed or forgotten elsewhere" in str(error)

    def summarizer(messages):
        time.sleep(0.2)
        return f"Written by {os.getpid()}."

    pipes = [forked(race, number)[1] for number in range(6)]
    return [json.loads(pipe.read()) for pipe in pipes]


def full(store):
    """The kernel refuses to let any file grow past a size, and later relents."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, most))
    compactor, shown = Compactor(WINDOW, store=store), []
    for number in range(100):
        try:
            shown += shown_by(compactor.prepare(body(talk(f"topic{number}"))))
        except StoreError as error:
            resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
            shown += shown_by(compactor.prepare(body(talk(f"topic{number}"))))
            return {"error": str(error), "shown": shown, "stored": number + 1}
    return None


def read_only(store):
    Compactor(WINDOW).prepare(body(talk()))  # Another user may be unable to import.
    if os.geteuid() == 0:  # Permissions do not bind root.
        os.setuid(65_534)
    compactor, outcome = Compactor(WINDOW, store=store), {}
    try:
        outcome["hits"] = len(compactor.engine.archive.search("local", Query.parse("tides"), 3))
        outcome["resumed"] = compactor.prepare(body(talk() + step("tides", 99, 1))).changed
        compactor.prepare(body(talk("moons")))
    except StoreError as error:
        outcome["error"] = str(error)
    return outcome


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](sys.argv[2])))
