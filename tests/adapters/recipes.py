"""Runs the recipes for Strands, OpenHands and LiteLLM: `python -m tests.adapters.recipes`.

The frameworks are installed under `.cache/` first. All requests go to a mock on loopback.
"""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import tests.conftest  # noqa: F401  (finds the tokenizer's vocabulary)
from benchmarks import environment
from tests.adapters.examples import (
    READS,
    ROOT,
    WINDOW,
    example,
    long_log,
    reading,
    replying,
    variables,
)
from tests.support.provider import Provider, Say
from tests.support.validators import problems

STRANDS = ROOT / ".cache" / "strands"
"""Apart from the peers, since it needs an older `mcp`."""


def interpreters():
    """The one that has each framework."""
    peers, strands = environment.set_up(), STRANDS / "bin" / "python"
    if not any(STRANDS.glob("lib/*/site-packages/strands")):
        subprocess.run([sys.executable, "-m", "venv", STRANDS], check=True)
        install = [strands, "-m", "pip", "install", "-q", "-e", ROOT]
        subprocess.run([*install, "strands-agents[openai]==1.72.0"], check=True)
    return {"Strands": strands, "OpenHands": peers, "LiteLLM": peers}


@contextmanager
def proxy_to(provider, folder):
    options = ["--port=0", f"--window={WINDOW}", f"--store={folder / 'archive.db'}"]
    command = [sys.executable, "-m", "backfold", "serve", f"--upstream={provider.url}/v1", *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as proxy:
        try:
            urls = (url for line in proxy.stdout for url in re.findall(r"http://[\d.]+:\d+", line))
            yield next(url for url in urls if url != provider.url)
        finally:
            proxy.terminate()


def run(python, heading, folder):
    code = example(heading)
    if heading == "Strands":
        script = reading(folder)
    elif heading == "OpenHands":  # The SDK alone has no file tools, so the length is in the calls.
        thoughts = [Say(calls=(("think", {"thought": long_log(n)}),)) for n in range(READS)]
        script = replying([*thoughts, Say("Found it.")])
    else:
        turns = [(("user", long_log(n)), ("assistant", "Next.")) for n in range(READS)]
        messages = [{"role": role, "content": text} for turn in turns for role, text in turn][:-1]
        script, code = replying([Say("Found it.")]), f"messages = {messages!r}\n{code}"
    with Provider(script, window=WINDOW) as provider, proxy_to(provider, folder) as url:
        settings = {"HOME": str(folder), "PATH": os.defpath, **environment.NO_TELEMETRY}
        done = subprocess.run(
            [python, "-"],
            input=code.replace("http://127.0.0.1:8787", url),
            env=settings | variables(provider),
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert "Found it." in done.stdout and not done.returncode, done.stderr[-3_000:]
    assert provider.refusals == []
    assert not any(problems(seen.body, seen.format) for seen in provider.seen)
    return provider.seen


def main():
    pythons = interpreters()
    print("| Framework | Format | Requests | Largest |\n|---|---|--:|--:|")
    for heading, python in pythons.items():
        with TemporaryDirectory() as folder:
            seen = run(python, heading, Path(folder))
        largest = max(each.tokens for each in seen)
        print(f"| {heading} | {seen[-1].format} | {len(seen)} | {largest:,} |", flush=True)


if __name__ == "__main__":
    main()
