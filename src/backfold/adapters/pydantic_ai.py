"""A capability for Pydantic AI."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

from backfold.adapters.common import CALL_AGAIN, Converted, chat_tool, conflict, needing, refusal
from backfold.async_compactor import AsyncCompactor
from backfold.core import recall_tool
from backfold.core.messages import Json
from backfold.engine.prepared import Options, Prepared

with needing("pydantic-ai"):
    from pydantic_ai import FunctionToolset, ModelResponse, RunContext, Tool
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import ModelContextWindowExceededError, RetryModelRequest
    from pydantic_ai.models import ModelRequestContext

    from backfold.adapters.pydantic_ai_messages import as_items, contents, restored

_CONFLICTS = (
    "ProcessHistory",
    "CompactionThreshold",
    "NativeCompaction",
    "OpenAICompaction",
    "AnthropicCompaction",
)
"""By name, because importing the last two takes their provider's SDK."""


class Backfold(AbstractCapability[Any]):
    """Compacts each model request, and leaves the run's messages whole.

    Takes the settings of `Compactor`. Without `window`, the model is asked for it.
    """

    def __init__(self, window: int | None = None, **settings: Any) -> None:
        self.compactor = AsyncCompactor(window, format="chat", **settings)
        self._window = window
        self._items = Converted(as_items, contents)
        self._sent: Prepared | None = None
        self._retry: Prepared | None = None

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        """Each run has its own copy, which remembers its newest request."""
        return copy(self)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        for other in ctx.capabilities.values():
            kind = type(other)
            compacts = kind.compact_history is not AbstractCapability.compact_history
            if kind.__name__ in _CONFLICTS or compacts:
                raise conflict(f"The capability {kind.__name__}")

    def get_toolset(self) -> FunctionToolset[Any]:
        async def recall(**arguments: Any) -> Any:
            if self._sent is None:
                return CALL_AGAIN
            return await self.compactor.answer_recall(self._sent, arguments)

        tool = Tool.from_schema(
            recall, recall_tool.NAME, recall_tool.DESCRIPTION, recall_tool.PARAMETERS
        )
        return FunctionToolset([tool])

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        messages = request_context.messages
        items = self._items(messages)
        body = _body(request_context, [item for each in items for item in each])
        prepared, self._retry = self._retry, None
        # Another capability may have answered the same error by changing the model or the request.
        if prepared is None or prepared.step is None or prepared.step.source.body != body:
            window = self._window or request_context.model.context_window
            options = Options(owner=self.compactor.sync.owner, window=window)
            prepared = await self.compactor.prepare(body, options)
        self._sent = prepared
        if prepared.step is None or not prepared.changed:
            return request_context
        return replace(request_context, messages=restored(prepared.step, messages, items))

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        if self._sent is not None:
            usage = {"prompt_tokens": response.usage.input_tokens}
            await self.compactor.observe(self._sent, {"usage": usage})
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if self._sent is None:
            raise error
        known = refusal(error, ModelContextWindowExceededError)
        self._retry = await self.compactor.recover(self._sent, known)
        raise RetryModelRequest


def _body(request: ModelRequestContext, items: list[Json]) -> Json:
    parameters = request.model_request_parameters
    settings: Json = {**(request.model.settings or {}), **(request.model_settings or {})}
    for name, value in settings.items():
        if value and name.endswith("context_management"):
            raise conflict(f"The setting `{name}`")
    tools = [
        chat_tool(tool.name, tool.description, tool.parameters_json_schema)
        for tool in (*parameters.function_tools, *parameters.output_tools)
        if not tool.defer_loading
    ]
    if parameters.output_object is not None:
        tools.append(chat_tool("output", "", parameters.output_object.json_schema))
    system = [{"role": "system", "content": p.content} for p in parameters.instruction_parts or ()]
    return {
        "model": request.model.model_name,
        "max_tokens": settings.get("max_tokens"),
        "thinking": settings.get("anthropic_thinking"),
        "tools": tools,
        "messages": system + items,
    }
