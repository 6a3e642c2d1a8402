"""A strict mock of the four APIs, on loopback. It shares no code with the product.

    with Provider(lambda seen: Say("Done."), window=8_000) as provider:
        OpenAI(base_url=provider.url + "/v1", api_key="k")...
        provider.seen[-1].body

It refuses a malformed history, a request past its window by a real tokenizer, and Anthropic
thinking whose prefix has changed. A script answers the rest with a `Say`, or with a `Raw`.
"""

import json
import re
import select
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import provider_replies as replies
from tests.support import validators
from tests.support.formats import ITEMS
from tests.support.provider_replies import Say

__all__ = ["HANG", "Provider", "Raw", "Say", "Seen"]

HANG = object()
"""As a chunk of a `Raw`: send nothing more until the caller hangs up."""

_ROUTES = {
    "chat": r"/chat/completions$",
    "responses": r"/responses(/input_tokens|/compact)?$",
    "anthropic": r"/messages(/count_tokens)?$",
    "gemini": r":(generateContent|streamGenerateContent|countTokens)$",
}


@dataclass
class Raw:
    """An exact reply. A chunk is bytes, a `threading.Event` to wait for, or `HANG`."""

    status: int = 200
    chunks: list = field(default_factory=list)
    headers: dict = field(default_factory=lambda: {"content-type": "application/json"})
    drop: bool = False
    """Close the connection without ending the body."""


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    raw: bytes
    format: str | None = None
    body: dict | None = None
    tokens: int = 0
    refused: str = ""
    """`invalid`, `overflow` or `bound`."""
    hung_up: threading.Event = field(default_factory=threading.Event)

    @property
    def items(self):
        items = self.body.get(ITEMS[self.format])
        return [{"role": "user", "content": items}] if isinstance(items, str) else items

    @property
    def streamed(self):
        return bool(self.body.get("stream")) or ":streamGenerateContent" in self.path

    @property
    def text(self):
        """All that the model reads, tool schemas aside."""
        return "\n".join(validators.texts(self.body, self.format))


class Provider:
    """window: its limit on input tokens. pages: JSON to answer a GET with, by path.

    late_errors: send a streamed request's overflow under HTTP 200, after the opening events.
    """

    def __init__(self, script=None, *, window=10**9, pages=None, late_errors=False):
        self.script = script or (lambda seen: Say("Done."))
        self.window, self.pages, self.late_errors = window, pages or {}, late_errors
        self.seen = []
        """Each request to one of the four APIs, refused or not."""
        self.others = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.socket.listen(256)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def refusals(self):
        return [seen.refused for seen in self.seen if seen.refused]

    def answer(self, seen):
        path = seen.path.partition("?")[0]
        seen.format = next((name for name, end in _ROUTES.items() if re.search(end, path)), None)
        if seen.method != "POST" or seen.format is None:
            self.others.append(seen)
            page = self.pages.get(path, _json(404, {"error": {"message": "No such page."}}))
            return page if isinstance(page, Raw) else _json(200, page)
        self.seen.append(seen)
        try:
            body = json.loads(seen.raw)
            seen.body = body.get("generateContentRequest", body)
            named = {"model": path, **seen.body}  # Gemini names its model in the path.
            seen.tokens = validators.size(named, seen.format)
            fault = "; ".join(validators.problems(_lasting(named), seen.format))
        except (ValueError, TypeError, AttributeError, KeyError) as error:
            fault = f"The body is malformed: {type(error).__name__}"
        if fault:
            seen.refused = "bound" if "bound to" in fault else "invalid"
            return _json(400, replies.error(seen.format, fault))
        if re.search(r"(_tokens|:countTokens)$", path):
            name = "totalTokens" if seen.format == "gemini" else "input_tokens"
            return _json(200, {name: seen.tokens})
        if seen.tokens > self.window:
            seen.refused = "overflow"
            error = replies.overflow(seen.format, seen.tokens, self.window)
            if self.late_errors and seen.streamed:
                return _stream(replies.failed_stream(seen.format, error))
            return _json(400, error)
        said = self.script(seen)
        return said if isinstance(said, Raw) else render(seen, said)


def render(seen, say):
    """The reply to `seen` that says `say`. A script may spoil it before returning it."""
    stamp = sha256(seen.raw).hexdigest()[:10]
    # The models that bind thinking to its prefix are not those that think on a manual budget.
    binds = seen.format == "anthropic" and seen.body.get("thinking", {}).get("type") != "enabled"
    signature = validators.bound_signature(_lasting(seen.body)) if binds else "c2lnbmVk"
    whole, events = replies.reply(seen.format, say, say.usage or seen.tokens, stamp, signature)
    return _stream(events) if seen.streamed else _json(200, whole)


def _lasting(body):
    """Claude Code adds a block to its newest system message for one request, unpunished."""

    def first_block(message):
        has_blocks = message.get("role") == "system" and isinstance(message["content"], list)
        return {**message, "content": message["content"][:1]} if has_blocks else message

    return {**body, "messages": list(map(first_block, body.get("messages") or ()))}


def _json(status, value):
    return Raw(status, [json.dumps(value).encode()])


def _stream(events):
    return Raw(200, [replies.frame(e) for e in events], {"content-type": "text/event-stream"})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.command, self.path, headers, self._body())
        reply = self.server.provider.answer(seen)
        if reply.chunks[:1] != [HANG]:
            self.send_response(reply.status)
            for name, value in {**reply.headers, "transfer-encoding": "chunked"}.items():
                self.send_header(name, value)
            self.end_headers()
        for chunk in reply.chunks:
            if chunk is HANG:
                select.select([self.connection], [], [], 30)
                seen.hung_up.set()
            elif isinstance(chunk, threading.Event):
                chunk.wait(30)
            elif chunk:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if reply.drop or HANG in reply.chunks:
            self.close_connection = True
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)
        else:
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_PUT = do_DELETE = do_POST

    def _body(self):
        if "transfer-encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def log_message(self, *_):
        pass
