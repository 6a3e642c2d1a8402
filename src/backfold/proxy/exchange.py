"""One client request, from its bytes to the end of its reply.

    prepare -> send -> [refused: cut, send again] -> [recall: answer, send again] -> reply

All I/O goes through a `Link`, so the proxy and the transports share every decision.
"""

from contextlib import suppress
from functools import partial

from backfold.core.errors import BudgetError, LimitError
from backfold.core.limits import MAX_BODY_BYTES
from backfold.core.messages import Json, to_json
from backfold.core.overflow import MAX_ERROR_CHARS, classify
from backfold.core.recall_tool import NAME
from backfold.proxy.codec import decode_object, encode
from backfold.proxy.dialects import DIALECTS
from backfold.proxy.dialects.base import NONSENSE
from backfold.proxy.events import Event, EventReader, frame
from backfold.proxy.link import Incoming, Link, Reply, UpstreamError, header, passed_on
from backfold.proxy.outgoing import Outgoing
from backfold.proxy.routes import Route
from backfold.proxy.service import Service
from backfold.wire.base import attribute

_RECALL = NAME.encode()


class Exchange:
    def __init__(self, service: Service, link: Link, incoming: Incoming, route: Route) -> None:
        self._service, self._link, self._incoming = service, link, incoming
        self._dialect = DIALECTS[route.format]()
        self._outgoing = Outgoing(service, link, incoming, route, self._dialect)
        self._started = self._alert = False
        self._received = 0
        self._shown: list[Json] = []
        """The events that the client has had, in all rounds."""

    async def run(self) -> None:
        # We read the reply, and a compressed stream would come late.
        headers = passed_on(self._incoming.headers, "accept-encoding")
        headers.append(("accept-encoding", "identity"))
        try:
            await self._outgoing.prepare()
            while await self._round(
                await self._link.post(self._incoming.url, headers, self._outgoing.body())
            ):
                headers = passed_on(headers, "idempotency-key")  # The next body differs.
        except BudgetError as error:
            await self._fail(400, f"prompt is too long. {error}", overflow=True)
        except LimitError as error:
            await self._fail(400, str(error))
        except UpstreamError as error:
            if self._started and self._outgoing.wants_array:
                raise
            await self._fail(error.status, str(error))

    async def _fail(self, status: int, message: str, *, overflow: bool = False) -> None:
        """End the exchange with an error in the provider's shape."""
        error = self._dialect.error(status, f"Backfold: {message}", overflow=overflow)
        if self._started:
            await self._write_error(error)
        else:
            await self._link.respond(status, [("content-type", "application/json")], encode(error))

    async def _round(self, reply: Reply) -> bool:
        """Deal with one reply of the upstream. Returns whether to send again."""
        kind = header(reply.headers, "content-type")
        streams = "event-stream" in kind or (self._outgoing.wants_events and "json" not in kind)
        try:
            if reply.status == 200 and streams:
                return await self._stream(reply)
            if reply.status == 200 and self._outgoing.wants_array:
                await self._show(reply, [])
                while chunk := await reply.read():
                    await self._link.write(chunk)
                return False
            body = bytearray()
            while chunk := await self._read(reply):
                body += chunk
            return await self._whole(reply, bytes(body))
        finally:
            await reply.close()

    async def _read(self, reply: Reply) -> bytes:
        chunk = await reply.read()
        self._received += len(chunk)
        if self._received > MAX_BODY_BYTES:
            raise UpstreamError(f"The upstream's reply is over {MAX_BODY_BYTES >> 20} MiB.")
        return chunk

    async def _whole(self, reply: Reply, body: bytes) -> bool:
        data = decode_object(body) or {}
        failure = reply.status < 400 and self._dialect.failure(data)
        if failure or reply.status >= 400:
            text = to_json(failure) if failure else body[:MAX_ERROR_CHARS].decode(errors="replace")
            if await self._outgoing.recover(classify(reply.status, text)):
                return True
        elif data and not self._started:
            self._outgoing.observe(data)
            if self._outgoing.hidden and (self._outgoing.hidden.rounds or _RECALL in body):
                try:
                    shown = self._dialect.without_recall(data)
                    said, seen = self._dialect.items(data), self._dialect.items(shown)
                except NONSENSE:
                    raise UpstreamError("The upstream's reply is malformed. Try again.") from None
                if await self._outgoing.take_round(said, lambda: seen):
                    return True
                body = body if shown == data else encode(shown)
        if not self._started:
            await self._link.respond(reply.status, reply.headers, body)
        elif isinstance(attribute(data, "error", "message"), str):
            await self._write_error(data)
        else:
            raise UpstreamError(f"The upstream answered a recall round with HTTP {reply.status}.")
        return False

    async def _stream(self, reply: Reply) -> bool:
        said: list[Json] = []
        opening: list[Event] | None = []
        """Held until something is said, since an overflow may yet follow."""
        closing: list[Event] = []
        """Held in a reply with recall, until it is known to be the last round."""
        reader, ended = EventReader(), False
        try:
            while not ended:
                ended = not (chunk := await self._read(reply))
                ready: list[Event] = []
                for event in reader.feed(chunk):
                    if opening is None:
                        ready.append(event)
                    elif await self._recovers_from(event):
                        return True
                    elif self._opens(event):
                        opening.append(event)
                    else:
                        ready, opening = [*opening, event], None
                if opening is None or ended:
                    ready += opening or ()
                    said += (event.data for event in ready if event.data)
                    await self._show(reply, self._woven(ready, closing))
        finally:  # Clients hang up as soon as they have read the last event.
            with suppress(*NONSENSE):
                self._outgoing.observe(self._dialect.totals(said))
        return self._dialect.weaving and await self._close_round(reply, said, closing)

    async def _recovers_from(self, event: Event) -> bool:
        failure = event.data and self._dialect.failure(event.data)
        return bool(failure) and await self._outgoing.recover(classify(200, to_json(failure)))

    def _opens(self, event: Event) -> bool:
        try:
            data = event.data
            return event.idle or bool(
                data and self._dialect.opens(data) and not self._dialect.failure(data)
            )
        except NONSENSE:
            return False

    def _woven(self, events: list[Event], closing: list[Event]) -> list[Event]:
        """The events to show now, without recall calls. Closing ones go to `closing`."""
        if self._outgoing.hidden is None or not self._is_alert(events):
            return events
        dialect, ready = self._dialect, list[Event]()
        for event in events:
            data, closes = event.data, not event.idle
            try:
                if data is not None:
                    closes = dialect.ends(data) or bool(dialect.failure(data))
                    if (shown := dialect.shown(data)) is None:
                        continue
                    event = event if shown is data else self._event(shown)
            except NONSENSE:
                closes = False
            (closing if closing or (closes and dialect.weaving) else ready).append(event)
        return ready

    def _is_alert(self, events: list[Event]) -> bool:
        """Most replies never name the tool, so the dialect catches up only when one does."""
        if not self._alert and any(_RECALL in event.raw for event in events):
            self._alert = True
            for data in self._shown:
                with suppress(*NONSENSE):
                    self._dialect.shown(data)
        return self._alert

    async def _close_round(self, reply: Reply, said: list[Json], closing: list[Event]) -> bool:
        dialect, ends = self._dialect, [event.data for event in closing if event.data]
        if not closing:
            raise UpstreamError("The upstream ended its stream in mid-reply. Try again.")
        if not any(map(dialect.failure, ends)):
            try:
                items = dialect.assembled(said)
                rest = [self._event(data) for data in map(dialect.unended, ends) if data]
            except NONSENSE:
                raise UpstreamError("The upstream's stream is malformed. Try again.") from None
            if await self._outgoing.take_round(
                items, partial(dialect.assembled, self._shown + ends)
            ):
                dialect.next_round()
                await self._show(reply, rest)
                return True
        await self._show(reply, closing)
        return False

    def _event(self, data: Json) -> Event:
        return Event(frame(data, named=self._dialect.named_events), data)

    async def _show(self, reply: Reply, events: list[Event]) -> None:
        if not self._started:
            self._started = True
            await self._link.respond(reply.status, reply.headers, None)
        if events:
            self._shown += (event.data for event in events if event.data)
            await self._link.write(b"".join([event.raw for event in events]))

    async def _write_error(self, error: Json) -> None:
        await self._link.write(self._event(self._dialect.error_event(error)).raw)
