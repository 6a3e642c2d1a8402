"""A model wrapper for the OpenAI Agents SDK, whose items are already in the Responses format."""

import weakref
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from inspect import signature
from typing import Any

from backfold.adapters.common import CALL_AGAIN, conflict, needing
from backfold.async_compactor import AsyncCompactor
from backfold.core import recall_tool
from backfold.core.messages import Json
from backfold.engine.prepared import Prepared

with needing("openai-agents"):
    from agents import FunctionTool, Model, ModelResponse, MultiProvider
    from agents.items import TResponseStreamEvent
    from agents.tool_context import ToolContext

_CALL = signature(Model.get_response)
_NO_OUTPUT = (
    "response.created",
    "response.queued",
    "response.in_progress",
    "response.failed",
    "error",
)
"""Events that may come before an overflow is reported, and so are held back."""


class Backfold(Model):
    """Wraps a model, or the name of one, and compacts what it is sent. Sessions stay whole.

    Takes the settings of `Compactor`. Add `recall_tool` to the agent's tools.
    """

    def __init__(self, model: Model | str, window: int | None = None, **settings: Any) -> None:
        self.wrapped = MultiProvider().get_model(model) if isinstance(model, str) else model
        self.compactor = AsyncCompactor(window, format="responses", **settings)
        self.recall_tool = FunctionTool(
            recall_tool.NAME,
            recall_tool.DESCRIPTION,
            recall_tool.PARAMETERS,
            self._recall,
            strict_json_schema=False,
        )
        self._asked: dict[int, Prepared] = {}
        """The request behind each recall call, by the call's identity: its id may not be unique."""
        # Whatever else the runner asks of a model, the wrapped one answers.
        for name, member in vars(Model).items():
            if callable(member) and name not in vars(Backfold) and not name.startswith("__"):
                setattr(self, name, getattr(self.wrapped, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "wrapped"), name)

    def _reports_dispatch(self, *, stream: bool) -> bool:
        """The wrapped model would report once for each try."""
        return False

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        call, prepared = await self._prepare(args, kwargs)
        while True:
            try:
                response = await self.wrapped.get_response(**_compacted(call, prepared))
            except Exception as error:
                prepared = await self.compactor.recover(prepared, error)
            else:
                await self._observe(prepared, response, response.output)
                return response

    async def stream_response(
        self, *args: Any, **kwargs: Any
    ) -> AsyncIterator[TResponseStreamEvent]:
        call, prepared = await self._prepare(args, kwargs)
        while True:
            held: list[TResponseStreamEvent] = []
            begun = False
            stream: Any = self.wrapped.stream_response(**_compacted(call, prepared))
            try:
                async with aclosing(stream):
                    async for event in stream:
                        held.append(event)
                        begun = begun or event.type not in _NO_OUTPUT
                        if event.type == "response.completed":
                            await self._observe(prepared, event.response, event.response.output)
                        while begun and held:
                            yield held.pop(0)
            except Exception as error:
                if begun:
                    raise
                prepared = await self.compactor.recover(prepared, error)
            else:
                for event in held:
                    yield event
                return

    async def _prepare(self, args: tuple[Any, ...], kwargs: Json) -> tuple[Json, Prepared]:
        _, *named = _CALL.bind_partial(self, *args).arguments.items()
        call = dict(named) | kwargs
        if call["model_settings"].context_management:
            raise conflict("`ModelSettings.context_management`")
        body = {
            "model": getattr(self.wrapped, "model", None),
            "instructions": call["system_instructions"],
            "input": call["input"],
            "tools": _schemas(call),
            "max_output_tokens": call["model_settings"].max_tokens,
            "previous_response_id": call.get("previous_response_id"),
            "conversation": call.get("conversation_id"),
        }
        if not call["input"]:  # The instructions alone: there is nothing to compact.
            return call, Prepared(request=body)
        return call, await self.compactor.prepare(body)

    async def _observe(self, prepared: Prepared, response: object, output: Sequence[Any]) -> None:
        await self.compactor.observe(prepared, response)
        for item in output:
            if getattr(item, "name", None) == recall_tool.NAME:
                self._asked[id(item)] = prepared
                weakref.finalize(item, self._asked.pop, id(item), None)

    async def _recall(self, context: ToolContext[Any], arguments: str) -> str:
        prepared = self._asked.pop(id(context.tool_call), None)
        return await self.compactor.answer_recall(prepared, arguments) if prepared else CALL_AGAIN


def _schemas(call: Json) -> list[Json]:
    """All that the model is told of its tools. A hosted tool's settings may hold a key."""
    schemas = [
        {"name": tool.name, "description": tool.description, "parameters": tool.params_json_schema}
        if isinstance(tool, FunctionTool) and not tool.defer_loading
        else {"name": tool.name}
        for tool in call["tools"]
    ]
    schemas += (
        {"name": h.tool_name, "description": h.tool_description, "parameters": h.input_json_schema}
        for h in call["handoffs"]
    )
    output = call["output_schema"]
    if output is not None and not output.is_plain_text():
        schemas.append({"name": "output", "parameters": output.json_schema()})
    return schemas


def _compacted(call: Json, prepared: Prepared) -> Json:
    return {**call, "input": prepared.request["input"]}
