"""What an exchange sends upstream: at first, after a refusal, and after a recall call."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from backfold.compactor import Compactor
from backfold.core.errors import BudgetError, LimitError
from backfold.core.messages import Json
from backfold.core.overflow import Refusal
from backfold.engine.prepared import Options, Prepared
from backfold.policies import Passive
from backfold.proxy.codec import decode, encode
from backfold.proxy.dialects import Dialect
from backfold.proxy.hidden import MAX_ROUNDS, Hidden
from backfold.proxy.link import Incoming, Link, UpstreamError
from backfold.proxy.routes import Route
from backfold.proxy.service import Service


class Outgoing:
    def __init__(
        self, service: Service, link: Link, incoming: Incoming, route: Route, dialect: Dialect
    ) -> None:
        self._service, self._link, self._incoming = service, link, incoming
        self._route, self._dialect = route, dialect
        self._compactor: Compactor = service.compactors[route.format]
        self._given: Json = {}
        self._plain = True
        self._prepared: Prepared | None = None
        """`None` while the client's own bytes go on, unmeasured."""
        self._sent: Prepared | None = None
        """The same with any hidden rounds."""
        self.hidden: Hidden | None = None
        """Set once the request offers our recall tool."""

    @property
    def wants_events(self) -> bool:
        return self._given.get("stream") is True or "alt=sse" in self._incoming.url

    @property
    def wants_array(self) -> bool:
        """Gemini's other way to stream: one JSON array, which we pass on unread."""
        return "streamGenerateContent" in self._incoming.url and not self.wants_events

    async def prepare(self) -> None:
        """Raises only for a request that cannot fit or is past our limits."""
        try:
            self._given, self._plain = _parsed(self._incoming.body)
            if self._given:
                self._adopt(await self._first())
        except (BudgetError, LimitError) as error:
            if self._route.purpose != "count" and not self._service.shadow:
                raise
            self._service.count_fault(error, "Passed on untouched")
        except Exception as error:
            self._service.count_fault(error, "Passed on untouched")

    def body(self) -> bytes:
        sent = self._sent = self.hidden.extended() if self.hidden else self._prepared
        if sent is None:
            return self._incoming.body
        if self._route.purpose != "count":
            self._service.tally.tokens_sent += sent.tokens
        if self._service.shadow or not sent.changed:
            return self._incoming.body
        request = sent.request
        if self.hidden and self.hidden.rounds >= MAX_ROUNDS:
            request = self._dialect.without_choice(request)
        return encode(self._dialect.closed(self._given, request), self._plain)

    def observe(self, reply: Json) -> None:
        sent, engine = self._sent, self._compactor.engine
        if sent is None or sent.step is None or self._route.purpose != "reply":
            return
        if (self._service.shadow and sent.changed) or engine.wire.edited_by_server(self._given):
            return
        try:
            usage = engine.wire.usage(reply)
            if usage and not self._service.windows.notice_truncation(self._route, sent, usage):
                engine.observe(sent, usage)
        except Exception as error:
            self._service.count_fault(error, "Usage went unread")

    async def recover(self, refusal: Refusal) -> bool:
        """Whether there is a better request to send now. If not, the refusal stands."""
        prepared, compactor = self._prepared, self._compactor
        passive = self._service.shadow or isinstance(compactor.engine.policy, Passive)
        if refusal.kind == "other" or passive or prepared is None or prepared.step is None:
            return False
        if self._route.purpose == "count":
            return False
        if self.hidden and self.hidden.rounds:
            refusal = replace(refusal, requested=None)  # It counts more than `prepared` holds.
            if refusal.kind == "bound_reasoning" and self.hidden.strip():
                return True
        try:
            self._adopt(await self._link.offload(partial(compactor.recover, prepared, refusal)))
        except Exception as error:
            if isinstance(error, BudgetError) and refusal.kind == "overflow":
                raise
            self._service.count_fault(error, "Passed the provider's refusal on")
            return False
        self._service.tally.recoveries += 1
        return True

    async def take_round(self, said: list[Json], shown: Callable[[], list[Json]]) -> bool:
        """Answer a round's recall calls. Returns whether another round follows.

        If none does, the rounds are recorded on `shown()`, the client's copy of the reply.
        """
        hidden, service = self.hidden, self._service
        assert hidden is not None
        calls = hidden.calls
        try:
            goes_on = await self._link.offload(partial(hidden.answer, said))
        except Exception as error:
            service.count_fault(error, "A recall went unanswered")
            raise UpstreamError("The model's call for archived text failed. Try again.") from None
        service.tally.recalls += hidden.calls - calls
        if hidden.prepared is not self._prepared:
            self._prepared = hidden.prepared
            service.count_cut(hidden.prepared)
        if hidden.rounds > MAX_ROUNDS:
            raise UpstreamError("The model calls nothing but recall. Turn it off with --no-recall.")
        if hidden.rounds and not goes_on:
            try:
                await self._link.offload(partial(hidden.record, shown()))
                service.unclaimed.add(self._incoming.owner, hidden)
            except Exception as error:
                service.count_fault(error, "A recall went unrecorded")
        return goes_on

    async def _first(self) -> Prepared | None:
        service, route = self._service, self._route
        request = self._dialect.opened(self._given, route.model)
        wire, model = self._compactor.engine.wire, str(request.get("model") or "")
        items = wire.items(request)
        if route.purpose == "count" and not (isinstance(items, list) and len(items) > 1):
            return None  # The client wants the size of a document or of its tools.
        if wire.held_by_server(request):
            return None
        options = Options(
            owner=self._incoming.owner,
            window=await service.windows.of(self._link, self._incoming, route, model),
            offer_recall=self._offers_recall(request),
            dry_run=route.purpose == "count",
        )
        try:
            return await self._link.offload(partial(self._step, request, options))
        except BudgetError:
            if not service.windows.acquit(route, model):
                raise
        return await self._first()

    def _step(self, request: Json, options: Options) -> Prepared:
        self._service.unclaimed.claim(self._compactor.engine, options.owner, request)
        prepared = self._compactor.prepare(request, options)
        if not options.dry_run:
            self._service.count_request(prepared)
        return prepared

    def _offers_recall(self, request: Json) -> bool:
        wire = self._compactor.engine.wire
        tools = wire.tools(request)
        return (
            self._service.recall
            and self._route.purpose != "compact"
            and not self.wants_array
            and isinstance(tools, list)
            and any(isinstance(tool, dict) and wire.tool_names(tool) for tool in tools)
            and self._dialect.leaves_choice(request)
        )

    def _adopt(self, prepared: Prepared | None) -> None:
        self._prepared = prepared
        if prepared is None or prepared.step is None or prepared.step.options.dry_run:
            return
        self._service.count_cut(prepared)
        offered = prepared.request.get("tools") is not prepared.step.source.body.get("tools")
        if self.hidden:
            self.hidden.rebase(prepared)
        elif offered and not self._service.shadow:
            self.hidden = Hidden(self._compactor, prepared)


def _parsed(body: bytes) -> tuple[Json, bool]:
    """An empty object for a body that is none, which is for the provider to refuse."""
    try:
        given, plain = decode(body)
    except LimitError:
        raise
    except ValueError:
        return {}, True
    return given if isinstance(given, dict) else {}, plain
