"""A proxy on loopback, and a model that works through a book page by page."""

import asyncio
import json
import random
import re
import threading
from contextlib import closing, contextmanager

import httpx2

from backfold.proxy.guard import Guard
from backfold.proxy.server import Proxy, listen, url_of
from backfold.proxy.service import Service
from tests.support.provider import Say

CLIENT = httpx2.Client(timeout=30, trust_env=False, headers={"connection": "close"})
WINDOW = 6_000
RECALL = "backfold_recall"
TASK = "Read the whole book, one page at a time."
_WORDS = re.findall(
    r"\w+", "river stone lamp winter bread door field letter horse market tower rain"
)


@contextmanager
def proxy(upstream, window=WINDOW, *, guard=None, silence=30, **settings):
    """Yields the running `Proxy`, with its `url`."""
    with closing(Service(window, **settings)) as service, listen("127.0.0.1", 0) as listener:
        running = Proxy(service, upstream, guard or Guard(), silence)
        running.url = url_of(listener)
        ready, stop = threading.Event(), threading.Event()

        async def serve():
            async with running.serving(listener):
                ready.set()
                await asyncio.to_thread(stop.wait)

        thread = threading.Thread(target=asyncio.run, args=(serve(),))
        thread.start()
        assert ready.wait(30)
        try:
            yield running
        finally:
            stop.set()
            thread.join()


def secret(number):
    return f"pin{random.Random(number).getrandbits(40):x}"


def page(number, lines=30):
    """About 400 tokens, with the page's secret in the middle."""
    rng = random.Random(number)
    text = [" ".join(rng.choices(_WORDS, k=12)) for _ in range(lines)]
    text.insert(lines // 2, f"the latch{number}x opens with {secret(number)}")
    return "\n".join(text)


def book(pages, tag=""):
    """A Chat Completions request from an agent that has read so many pages."""
    messages = [{"role": "system", "content": "You read."}, {"role": "user", "content": TASK + tag}]
    for number in range(pages):
        function = {"name": "read", "arguments": f'{{"page": {number}}}'}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": page(number)})
    schema = {"type": "object", "properties": {"page": {"type": "integer"}}}
    tool = {"name": "read", "description": "Read a page.", "parameters": schema}
    tools = [{"type": "function", "function": tool}]
    return {"model": "m", "max_tokens": 500, "messages": messages, "tools": tools}


def newest(seen):
    return str(seen.items[-1])


class Reader:
    """Reads `pages` pages. With `recall`, it looks page 1 up again once a cut has taken it.

    That takes two rounds: a search, then a read of the address found. If `recall` is "mixed",
    the second comes in one reply with the call for the next page.
    """

    def __init__(self, pages, recall=None, *, talks=True, read=None, lines=30):
        self.pages, self.recall, self.talks = pages, recall, talks
        self.read = read or (lambda number: ("read", {"page": number}))
        self.wanted = page(1, lines)
        self.next, self.stage, self.recalled = 0, "search" if recall else "done", False

    def __call__(self, seen):
        offered = RECALL in str(seen.body["tools"])
        if self.stage == "check":
            self.stage, self.recalled = "done", self.wanted in seen.text
        if self.stage == "search" and offered and self.wanted not in seen.text:
            self.stage = "read"
            return self._say("Searching.", (RECALL, {"query": "latch1x opens"}))
        if self.stage == "read":
            self.stage = "check"
            call = (RECALL, {"address": re.search(r"m[0-9a-f]{12}[.\d]*", newest(seen))[0]})
            also = [self._next_page()] if self.recall == "mixed" else []
            return self._say("Reading back.", call, *also)
        if self.next == self.pages:
            return Say("The end.", thinking="That was all.")
        return self._say(f"Page {self.next}.", self._next_page())

    def _next_page(self):
        self.next += 1
        return self.read(self.next - 1)

    def _say(self, text, *calls):
        return Say(text, calls, f"I think: {text}") if self.talks else Say(calls=calls)


def post(running, body, path="/v1/chat/completions", **options):
    """`body` is JSON or bytes."""
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return CLIENT.post(running.url + path, content=content, **options)
