"""Middleware for LangChain's `create_agent`, and for Deep Agents."""

import asyncio
from collections.abc import Awaitable, Callable
from operator import attrgetter
from typing import Annotated, Any, NotRequired, TypeAlias

from backfold.adapters.common import CALL_AGAIN, Converted, chat_tool, conflict, needing, refusal
from backfold.async_compactor import AsyncCompactor
from backfold.core import recall_tool
from backfold.core.history import Settled
from backfold.core.messages import Json
from backfold.engine.prepared import Options, Prepared

with needing("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
    from langchain.agents.middleware.types import ExtendedModelResponse, PrivateStateAttr
    from langchain.agents.structured_output import ToolStrategy
    from langchain.tools import ToolRuntime
    from langchain_core.exceptions import ContextOverflowError
    from langchain_core.messages import AIMessage
    from langchain_core.tools import StructuredTool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.types import Command

    from backfold.adapters.langchain_messages import as_item, restored

Request: TypeAlias = ModelRequest[Any]
Response: TypeAlias = ModelResponse[Any]
Outcome: TypeAlias = Response | ExtendedModelResponse[Any]

_NAME_FIELDS = ("model_name", "model", "model_id")
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
_CONFLICTS = ("context_management", "use_previous_response_id")


class _State(AgentState[Any]):
    backfold_answers: NotRequired[Annotated[dict[str, str], PrivateStateAttr]]
    """For the newest reply's recall calls, by call id. In the state, they outlast an interrupt."""


class Backfold(AgentMiddleware[_State, Any, Any]):
    """Compacts each model request, and leaves the graph's messages whole.

    Takes the settings of `Compactor`. Without `window`, the model's profile is asked for it.
    """

    state_schema = _State

    def __init__(self, window: int | None = None, **settings: Any) -> None:
        self.compactor = AsyncCompactor(window, format="chat", **settings)
        self.tools = [
            StructuredTool.from_function(
                _recall, name=recall_tool.NAME, description=recall_tool.DESCRIPTION
            )
        ]
        self._window = window
        self._items = Converted(lambda message: Settled(as_item(message)), attrgetter("content"))
        self._schemas = Converted(convert_to_openai_tool, attrgetter("description"))
        self._outputs = Converted(_output_schema, attrgetter("schema"))

    @property
    def name(self) -> str:
        """By this name Deep Agents puts it in place of its own, and LangChain refuses both."""
        return "SummarizationMiddleware"

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Outcome:
        compactor = self.compactor.sync
        prepared = compactor.prepare(*self._read(request))
        while True:
            try:
                response = handler(_compacted(request, prepared))
            except Exception as error:
                prepared = compactor.recover(prepared, refusal(error, ContextOverflowError))
            else:
                return self._outcome(prepared, response)

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> Outcome:
        prepared = await self.compactor.prepare(*self._read(request))
        while True:
            try:
                response = await handler(_compacted(request, prepared))
            except Exception as error:
                known = refusal(error, ContextOverflowError)
                prepared = await self.compactor.recover(prepared, known)
            else:  # A search writes to the store.
                return await asyncio.to_thread(self._outcome, prepared, response)

    def _read(self, request: Request) -> tuple[Json, Options]:
        settings = vars(request.model) | request.model_settings
        for name in filter(settings.get, _CONFLICTS):
            raise conflict(f"The model's `{name}`")
        tools = self._schemas([tool for tool in request.tools if not isinstance(tool, dict)])
        tools += (
            chat_tool(str(t.get("name")), "", t) for t in request.tools if isinstance(t, dict)
        )
        if request.response_format is not None:
            tools += self._outputs([request.response_format])
        system = [as_item(request.system_message)] if request.system_message else []
        body = {
            "model": next(filter(None, map(settings.get, _NAME_FIELDS)), None),
            "max_tokens": next(filter(None, map(settings.get, _LIMIT_FIELDS)), None),
            "thinking": settings.get("thinking"),
            "tools": tools,
            "messages": system + self._items(request.messages),
        }
        window = self._window or (settings.get("profile") or {}).get("max_input_tokens")
        return body, Options(owner=self.compactor.sync.owner, window=window)

    def _outcome(self, prepared: Prepared, response: Response) -> Outcome:
        compactor, reply = self.compactor.sync, response.result[0]
        if not isinstance(reply, AIMessage):
            return response
        if usage := reply.usage_metadata:
            compactor.observe(prepared, {"usage": {"prompt_tokens": usage["input_tokens"]}})
        answers = {
            call["id"]: compactor.answer_recall(prepared, call["args"])
            for call in reply.tool_calls
            if call["name"] == recall_tool.NAME
        }
        if not answers:
            return response
        return ExtendedModelResponse(response, Command(update={"backfold_answers": answers}))


def _recall(
    runtime: ToolRuntime[Any, Any], address: str = "", query: str = "", offset: int = 0
) -> str:
    """The answer was worked out with the reply, when it was plain which conversation it reaches."""
    return str(runtime.state.get("backfold_answers", {}).get(runtime.tool_call_id, CALL_AGAIN))


def _output_schema(strategy: Any) -> Json:
    specs = ToolStrategy(strategy.schema).schema_specs
    return chat_tool("output", "", [spec.json_schema for spec in specs])


def _compacted(request: Request, prepared: Prepared) -> Request:
    step = prepared.step
    if step is None or not prepared.changed:
        return request
    leading = len(request.messages) - len(step.source.items)
    history = restored(step.view.sent, request.messages[leading:])
    return request.override(messages=request.messages[:leading] + history)
