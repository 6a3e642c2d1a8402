"""One task, several windows long, that a scripted provider leads any framework's agent through."""

import json
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

from tests.support.provider import Say
from tests.support.validators import problems, texts

WINDOW = 8_000
READS = 36
PROMPT = "Read every shard's log, and never restart a shard."


def read_log(shard: int) -> str:
    """Read one shard's log."""
    count = 50 if shard else 25  # The first is recalled, and must fit one page.
    lines = (
        f"shard {shard} wrote the block b{shard * 977 + n * 31} to its disk" for n in range(count)
    )
    return "\n".join([*lines, f"checksum quartz{shard}x"])


def newest_text(seen):
    return texts(seen.body, seen.format)[-1]


class Task:
    """Reads logs, with one overflow on the way, then searches for the first and recalls it."""

    def __init__(self, thinking=""):
        self.provider, self.thinking = None, thinking
        self.recalled = []
        self._script = self._steps()
        next(self._script)

    def __call__(self, seen):
        return self._script.send(seen)

    def _call(self, name, **arguments):
        return Say(calls=((name, arguments),), thinking=self.thinking)

    def _steps(self):
        seen, shard, shrank = (yield), 0, False
        # Ending just after a cut leaves room for the resumed run to go on without one.
        while shard < READS or not (shrank and self.provider.refusals):
            before = seen.tokens
            overflow = shard >= READS // 2 and not self.provider.refusals and before > 3_500
            self.provider.window = before + 100 if overflow else WINDOW
            seen = yield self._call("read_log", shard=shard)
            shard, shrank = shard + 1, seen.tokens < before
        seen = yield self._call("backfold_recall", query="quartz0x")
        address = re.search(r"m[0-9a-f]{12}", newest_text(seen))[0]
        while True:
            seen = yield self._call("backfold_recall", address=address)
            self.recalled.append(newest_text(seen))
            yield Say("All read.")

    def check(self, history):
        """`history` is what the framework stored, as JSON."""
        seen = self.provider.seen
        assert self.provider.refusals == ["overflow"]
        assert [fault for each in seen for fault in problems(each.body, each.format)] == []
        assert all(PROMPT in each.text for each in seen)
        cuts = sum(not extends(after, before) for before, after in pairwise(seen))
        assert 3 <= cuts < len(seen) / 2
        assert self.recalled == [read_log(0)]
        assert all(json.dumps(read_log(shard))[1:-1] in history for shard in range(READS))
        assert PROMPT in history and history.count("never restart") == 1

    def check_resumed(self, module, provider_name, store, history):
        before = self.provider.seen[-1]
        count = len(self.provider.seen)
        command = [sys.executable, "-m", module, provider_name, self.provider.url, str(store)]
        root = Path(__file__).parents[2]
        subprocess.run(command, input=history, text=True, check=True, cwd=root, timeout=300)
        assert extends(self.provider.seen[count], before)
        assert self.recalled == [read_log(0)] * 2
        assert self.provider.refusals == ["overflow"]


def extends(after, before):
    def said(seen):  # Some clients move a cache mark, and change a string into a block for it.
        return texts(seen.body, seen.format)

    return said(after)[: len(said(before))] == said(before)
