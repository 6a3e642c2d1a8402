"""One request bound to its wire format: its measured frame, and its lowering."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from backfold.core import recall_tool
from backfold.core.errors import FormatError
from backfold.core.history import Chain, snapshot
from backfold.core.mend import Grammar
from backfold.core.messages import Json
from backfold.core.rows import Row
from backfold.core.tokens import Counter, weigh
from backfold.core.wire import Frame, ReasoningRule
from backfold.wire.base import Request, Wire


def frame_of(wire: Wire, request: Request, chain: Chain, count: Counter) -> Frame:
    """Measured again only when the system text or the tools differ from the last step's."""
    given = [request.system, request.tools]
    known: tuple[object, Frame] | None = chain.memo.get("frame")
    if known is None or known[0] != given:
        system, tools = copy = snapshot(given)
        if not all(isinstance(tool, dict) for tool in tools):
            raise FormatError("An entry of the request's `tools` is not an object. Fix it.")
        try:
            messages = tuple(map(wire.read, system))
        except FormatError as error:
            raise FormatError(f"The system text: {error}") from None
        schemas = json.dumps(tools, ensure_ascii=False) if tools else ""
        frame = Frame(
            system=messages,
            tools=tuple(tools),
            tool_names=frozenset(name for tool in tools for name in wire.tool_names(tool)),
            system_weight=sum(weigh(message, count) for message in messages),
            tools_weight=count(schemas),
            chars=len(schemas) + sum(message.chars for message in messages),
            digest=hash((schemas, *(message.parts for message in messages))),
        )
        known = chain.memo["frame"] = (copy, frame)
    return known[1]


def recall_schema(wire: Wire) -> Json:
    return wire.tool(recall_tool.NAME, recall_tool.DESCRIPTION, snapshot(recall_tool.PARAMETERS))


def with_recall(frame: Frame, wire: Wire, count: Counter) -> Frame:
    weight = frame.tools_weight + count(json.dumps(recall_schema(wire)))
    return replace(frame, tools_weight=weight, tool_names=frame.tool_names | {recall_tool.NAME})


@dataclass(frozen=True, slots=True)
class Binding:
    wire: Wire
    request: Request

    @property
    def grammar(self) -> Grammar:
        return self.wire.grammar

    @property
    def reasoning_rule(self) -> ReasoningRule:
        return self.wire.reasoning_rule(self.request)

    def faults(self, rows: Sequence[Row]) -> list[str]:
        return self.wire.validate(self.wire.lower(self.request, rows))
