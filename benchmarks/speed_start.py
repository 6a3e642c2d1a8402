"""What a new process pays before its first step."""

import compileall
import resource
import subprocess
import sys

import environment
from workloads import against_peers


def process_time(*command):
    """The best of three, in milliseconds."""
    times = []
    for _ in range(3):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, check=True, capture_output=True)
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return 1_000 * min(times)


def table(_):
    compileall.compile_dir(environment.ROOT / "src", quiet=1)  # As pip has done for the peer.
    bare, package, compactor, theirs = (
        process_time(sys.executable, "-c", code)
        for code in (
            "pass",
            "import backfold",
            "from backfold import Compactor",
            "from langchain.agents.middleware import SummarizationMiddleware",
        )
    )
    peer = ("importing LangChain's middleware", theirs - bare)
    measures = (
        ("`import backfold`", max(0, package - bare), *peer, 1 / 10),
        ("`from backfold import Compactor`", compactor - bare, *peer, 1 / 10),
        ("`backfold --help`", process_time(environment.BIN / "backfold", "--help"), *peer, 1 / 4),
    )
    return against_peers("A new process", measures)
