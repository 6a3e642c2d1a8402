"""`backfold serve` beside CliffCompaction's proxy, on real transcripts over loopback.

    python benchmarks/proxy.py [latency] [throughput] [stall] [memory]

Both get a 128k window, which for CliffCompaction is a threshold of half that, as it advises.
The client and the upstream share this process and do as little as they can. Without arguments,
all but `memory` run.
"""

import environment

environment.enter()

import asyncio  # noqa: E402
import json  # noqa: E402
import re  # noqa: E402
import socket  # noqa: E402
import subprocess  # noqa: E402
import sys  # noqa: E402
import tempfile  # noqa: E402
from contextlib import asynccontextmanager, suppress  # noqa: E402
from itertools import accumulate, pairwise  # noqa: E402
from pathlib import Path  # noqa: E402
from statistics import median  # noqa: E402
from time import perf_counter  # noqa: E402

PROXIES = ("backfold", "cliff")
TRANSCRIPTS = ("pi-large-session", "pi-before-compaction", "claude-workflow-design")
WINDOW = 128_000
EVENTS, WRITES = 200, 10
"""A reply's text events, and how many writes they are spread over."""


class Transcript:
    """Requests are slices of one encoded text, so that making one costs nothing."""

    def __init__(self, name):
        body = environment.load(environment.corpus(name)[0])
        messages = [message for message in body["messages"] if message["role"] != "system"]
        encoded = [b"," + json.dumps(message, ensure_ascii=False).encode() for message in messages]
        ends = accumulate(map(len, encoded))
        self.text = memoryview(b"".join(encoded))
        self.ends = [
            e for e, m in zip(ends, messages[1:], strict=False) if m["role"] == "assistant"
        ]

    def steps(self, tag, size, count, model="m"):
        """`count` requests in a row of one conversation, the first of about `size` bytes."""
        tool = {"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}
        opening = [{"role": "system", "content": "You code."}, {"role": "user", "content": tag}]
        body = {"model": model, "stream": True, "tools": [tool], "messages": opening}
        head = json.dumps(body).encode()[:-2]
        first = min(sum(end < size for end in self.ends), len(self.ends) - count)
        return [(head, self.text[:end], b"]}") for end in self.ends[first : first + count]]


def event(delta, **more):
    choices = [{"index": 0, "delta": delta, "finish_reason": None if delta else "stop"}]
    data = {"id": "c", "object": "chat.completion.chunk", "model": "m", "choices": choices, **more}
    return f"data: {json.dumps(data)}\n\n".encode()


WORD = event({"content": " word"})


def chunked(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


async def upstream(reader, writer):
    with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"(?i)length: (\d+)", head)[1]))
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n")
            writer.write(b"transfer-encoding: chunked\r\n\r\n" + chunked(WORD))
            slow = b'"slow"' in body[:30]
            for _ in range(400 if slow else WRITES):
                await asyncio.sleep(0.005 if slow else 0)
                writer.write(chunked(WORD * (1 if slow else EVENTS // WRITES)))
            last = event({}, usage={"prompt_tokens": len(body) // 4, "completion_tokens": EVENTS})
            writer.write(chunked(last + b"data: [DONE]\n\n") + chunked(b""))


class Client:
    """One connection, kept open."""

    def __init__(self, port):
        self.port, self.ends = port, None

    async def ask(self, pieces):
        """The times at which parts of the reply's body came, in seconds since the start."""
        self.ends = self.ends or await asyncio.open_connection("127.0.0.1", self.port)
        (reader, writer), start = self.ends, perf_counter()
        head = b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\n"
        head += b"content-type: application/json\r\ncontent-length: %d\r\n\r\n"
        writer.writelines([head % sum(map(len, pieces)), *pieces])
        status = await reader.readuntil(b"\r\n\r\n")
        assert status.startswith(b"HTTP/1.1 200"), status + await reader.read(500)
        times, reply = [], b""
        while not reply.endswith(b"\r\n0\r\n\r\n"):
            chunk = await reader.read(2**20)
            assert chunk, reply[-500:]
            times.append(perf_counter() - start)
            reply += chunk
        assert reply.count(b"data: ") > EVENTS
        return times


@asynccontextmanager
async def running(name, origin, window=WINDOW):
    """Yields the proxy's port and its process id."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        url = f"http://127.0.0.1:{origin}"
        options = ["--openai-upstream", url, "--threshold", str(window // 2)]
        if name == "backfold":
            options = ["--upstream", url, "--window", str(window), "--store", f"{folder}/store.db"]
        command = [environment.BIN / name, "serve", "--port", str(port), *options]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env={"HOME": folder}, **quiet) as process:
            try:
                while True:
                    assert process.poll() is None, f"{name} did not start"
                    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                        break
                    await asyncio.sleep(0.05)
                yield port, process.pid
            finally:
                process.kill()


def row(measure, ours, theirs, target=""):
    print(
        f"| {measure} | {ours:,.1f} | {theirs:,.1f} | {ours / theirs:.2f} | {target} |", flush=True
    )


async def latency(origin, transcripts):
    """The same request goes straight and through each proxy in turn."""
    for window, kind in ((WINDOW, "compacted"), (4_000_000, "needing no cut")):
        async with (
            running(PROXIES[0], origin, window) as a,
            running(PROXIES[1], origin, window) as b,
        ):
            clients, added = [Client(port) for port in (origin, a[0], b[0])], []
            for number, pieces in enumerate(transcripts[1].steps("Go.", 1_000_000, 60)):
                straight, *through = [(await client.ask(pieces))[0] for client in clients]
                added += [[1e3 * (time - straight) for time in through]] if number else []
        medians = map(median, zip(*added, strict=True))
        row(f"ms added before the first byte, 1 MB, {kind}", *medians, "at most 0.33")


async def throughput(origin, transcripts):
    """50 conversations of 20 kB to 1 MB go on for 20 steps, with whatever cuts fall in those."""

    async def go_on(client, steps):
        for pieces in steps:
            await client.ask(pieces)

    plans = [transcripts[n % 3].steps(f"Task {n}.", 20_000 * (n + 1), 21) for n in range(50)]
    rates = []
    for name in PROXIES:
        async with running(name, origin) as (port, _):
            clients = [Client(port) for _ in plans]
            await asyncio.gather(*map(go_on, clients, (plan[:1] for plan in plans)))
            start = perf_counter()
            await asyncio.gather(*map(go_on, clients, (plan[1:] for plan in plans)))
            rates.append(50 * 20 / (perf_counter() - start))
    row("requests a second, 50 conversations", *rates, "at least 3")


async def stall(origin, transcripts):
    """One reply streams an event every 5 ms while other conversations arrive and are cut."""
    gaps = []
    for name in PROXIES:
        async with running(name, origin) as (port, _):
            other = Client(port)
            await other.ask(transcripts[0].steps("Warm up.", 1_000_000, 1)[0])
            slow = transcripts[0].steps("Stream.", 0, 1, model="slow")[0]
            stream, number = asyncio.create_task(Client(port).ask(slow)), 0
            while not stream.done():
                await asyncio.sleep(0.05)
                await other.ask(transcripts[1].steps(f"Cut {(number := number + 1)}.", 10**6, 1)[0])
            gaps.append(1e3 * max(after - before for before, after in pairwise(stream.result())))
    row("longest gap in a stream during cuts of 1 MB, ms", *gaps)


async def memory(origin, transcripts):
    """One conversation in 25 has 600 kB and is cut; the others have 10 kB."""
    peaks = []
    for name in PROXIES:
        async with running(name, origin) as (port, pid):
            client = Client(port)
            for n in range(10_000):
                size = 600_000 if n % 2_500 >= 2_400 else 10_000
                await client.ask(transcripts[n % 2].steps(f"Task {n}.", size, 1)[0])
            status = Path(f"/proc/{pid}/status").read_text()
            peaks.append(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1_000)
    row("peak MB after 10,000 conversations", *peaks, "ours under 600")


async def main(names):
    transcripts = [Transcript(name) for name in TRANSCRIPTS]
    server = await asyncio.start_server(upstream, "127.0.0.1", 0, limit=2**22)
    print("| measure | Backfold | CliffCompaction | ratio | target |\n|---|--:|--:|--:|---|")
    for measure in (latency, throughput, stall, memory):
        if measure.__name__ in names:
            await measure(server.sockets[0].getsockname()[1], transcripts)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or ["latency", "throughput", "stall"]))
