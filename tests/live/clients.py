"""Real agents, through `backfold serve` and `backfold run`, against the strict mock.

    python -m tests.live.clients [NAME...]

Each reads a book several windows long with its own shell tool. On the way the model recalls a
page that was cut, and the proxy is restarted. Needs Linux, and Node 24 with npm and ripgrep on
the PATH. The agents are installed once, and run with no network but loopback.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import tests.conftest  # noqa: F401  It finds the tokenizer's vocabulary.
from tests.live.clients_setup import CLIENTS, install, programs
from tests.proxy.rig import TASK, Reader, page
from tests.support.provider import Provider, Say
from tests.support.tokenizer import true_tokens

WINDOW, PAGES, LINES = 32_000, 70, 120
SECONDS = 600
BACKFOLD = [sys.executable, "-m", "backfold"]


class Served:
    """`backfold serve`, as a process that can be stopped and started again."""

    def __init__(self, upstream, folder, *options):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url, self.log, self.starts = f"http://127.0.0.1:{self.port}", folder / "proxy.log", 0
        self.command = [*BACKFOLD, "serve", "--upstream", upstream, "--port", str(self.port)]
        self.command += ["--store", str(folder / "store.db"), *options]

    def __enter__(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stderr=log)
        self.starts += 1
        while self.log.read_text().count("Backfold listens") < self.starts:
            assert self.process.poll() is None, self.log.read_text()
            time.sleep(0.05)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()


@contextmanager
def scene(client, pages, **reading):
    """A home with the book in it, and a provider whose model reads it with the client's tool."""
    model = Reader(pages, read=lambda n: client.shell(f"cat {n}.txt"), lines=LINES, **reading)
    listing = {"/v1/models": {"data": [{"id": client.model, "max_model_len": WINDOW}]}}

    def script(seen):
        return model(seen) if seen.body.get("tools") else Say("A title")

    with (
        tempfile.TemporaryDirectory() as folder,
        Provider(script, window=WINDOW, pages=listing) as provider,
    ):
        home = Path(folder)
        (home / "work").mkdir()
        for number in range(pages):
            (home / "work" / f"{number}.txt").write_text(page(number, LINES))
        yield home, model, provider


def start(client, home, url, before=()):
    arguments, variables = client.configure(home, url)
    environment = {"HOME": str(home), "PATH": programs(home), "DO_NOT_TRACK": "1", **variables}
    done = subprocess.run(
        [*before, *arguments, TASK],
        cwd=home / "work",
        env=environment,
        input="",
        capture_output=True,
        text=True,
        timeout=SECONDS,
    )
    assert not done.returncode and "The end." in done.stdout, (done.stdout + done.stderr)[-2_000:]
    return done.stderr


def served(client, recall):
    with scene(client, PAGES, recall=recall) as (home, model, provider):
        proxy, read = Served(provider.url, home), model.read

        def restart(path, text):
            with path.open("w") as pipe:  # Opens once the agent's tool does.
                proxy.__exit__()
                proxy.__enter__()
                pipe.write(text)

        def read_and_restart(number):
            """The page that follows the recall arrives only once the proxy is a new process."""
            if model.stage in ("check", "done"):
                model.read, path = read, home / "work" / f"{number}.txt"
                path.unlink()
                os.mkfifo(path)
                text = page(number, LINES)
                threading.Thread(target=restart, args=(path, text), daemon=True).start()
            return read(number)

        model.read = read_and_restart
        with proxy:
            start(client, home, proxy.url)
        log, steps = proxy.log.read_text(), [s for s in provider.seen if s.body.get("tools")]
        unread = [n for n in range(PAGES) if not any(page(n, LINES) in s.text for s in steps)]
        assert (model.recalled, proxy.starts, unread) == (True, 2, []), log
        assert not provider.refusals and "Passed " not in log, (provider.refusals, log)
        assert all(TASK in seen.text for seen in steps)
        assert log.count(" Cut m") < PAGES / 3, log
        book = sum(true_tokens(page(number, LINES)) for number in range(PAGES))
        largest = max(seen.tokens for seen in steps)
        return f"{book / WINDOW:.1f} | {len(steps)} | {log.count(' Cut m')} | {largest:,}"


def wrapped(client):
    """The client's files name the provider itself, and `run` must leave them so."""
    with scene(client, 20) as (home, _, provider):
        run = [*BACKFOLD, "run", "--store", str(home / "store.db"), "--"]
        report = start(client, home, provider.url, run)
        assert "% saved" in report and not provider.refusals, report
        return "yes"


def main(names):
    print("| client | recall | book, in windows | requests | cuts | largest request | `run` |")
    print("|---|---|--:|--:|--:|--:|---|")
    failed = False
    for name in names:
        for recall in ("alone", "mixed"):
            try:
                row = f"{served(CLIENTS[name], recall)} | "
                row += wrapped(CLIENTS[name]) if recall == "alone" else ""
            except (AssertionError, subprocess.TimeoutExpired) as error:
                row, failed = f"FAILED: {error}", True
            print(f"| {name} | {recall} | {row} |", flush=True)
    return failed


def is_isolated():
    return [name for _, name in socket.if_nameindex()] == ["lo"] and os.getpid() == 1


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(CLIENTS):
        sys.exit(f"There is no {min(unknown)}. Choose from: {', '.join(CLIENTS)}.")
    if is_isolated():
        subprocess.run([shutil.which("ip") or "/sbin/ip", "link", "set", "lo", "up"], check=True)
        sys.exit(main(sys.argv[1:] or CLIENTS))
    install()
    unshare = ["unshare", "-n", "-p", "-f", "--mount-proc", "--kill-child"]
    unshare += ["-r"] if os.geteuid() else []
    os.execvp("unshare", [*unshare, sys.executable, "-m", __spec__.name, *sys.argv[1:]])
