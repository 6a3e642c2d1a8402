"""The examples of docs/adapters.md, and a task that is too long for their window."""

import re
from pathlib import Path

from tests.adapters.task import read_log
from tests.support.provider import Say

ROOT = Path(__file__).parents[2]
WINDOW, READS = 64_000, 12


def example(heading):
    page = (ROOT / "docs" / "adapters.md").read_text()
    return re.search(rf"# {heading}\n.*?```python\n(.*?)```", page, re.DOTALL)[1]


def long_log(number):
    return "\n".join(read_log(number * 12 + n) for n in range(12))


def reading(folder):
    """A provider's script that has the agent read logs, which are first written to `folder`."""
    for n in range(READS):
        (folder / f"{n}.log").write_text(long_log(n))
    replies = [
        Say(calls=(("read_file", {"path": str(folder / f"{n}.log")}),)) for n in range(READS)
    ]
    return replying([*replies, Say("Found it.")])


def replying(replies):
    return lambda seen: replies.pop(0)


def variables(provider):
    urls = {"OPENAI_BASE_URL": f"{provider.url}/v1", "ANTHROPIC_BASE_URL": provider.url}
    return {**urls, "OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k"}
