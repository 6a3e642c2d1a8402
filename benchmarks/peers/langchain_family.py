"""LangChain's and Deep Agents' summarisation middleware, called through their hooks."""

import tempfile
from functools import partial
from typing import Any

from deepagents.backends import FilesystemBackend
from deepagents.middleware.filesystem import FilesystemMiddleware
from deepagents.middleware.summarization import create_summarization_middleware
from langchain.agents.middleware import SummarizationMiddleware
from langchain.agents.middleware.types import ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import SimpleChatModel
from langchain_core.messages import AIMessage, convert_to_messages, convert_to_openai_messages
from langchain_core.runnables.config import ensure_config

from peers.peer import Peer

PROVIDER = "replay"
"""The middleware trusts a reply's usage only if the summarising model has the same provider."""


class _Summarizing(SimpleChatModel):
    peer: Any
    max_tokens: int

    @property
    def _llm_type(self):
        return PROVIDER

    def _get_ls_params(self, **_):
        return {"ls_provider": PROVIDER}

    def _call(self, messages, *_, **__):
        with self.peer.refunded():
            return self.peer.summarize(self.peer.to_chat(messages))


class _Family(Peer):
    def set_up(self):
        profile = {"max_input_tokens": self.window}
        self.model = _Summarizing(peer=self, max_tokens=self.reserve, profile=profile)
        self.system, self.state = None, {"messages": []}
        self.originals, self.last_size = {}, 0

    def add(self, position, message):
        [converted] = convert_to_messages([{**message, "content": message.get("content") or ""}])
        converted.id = str(position)
        self.originals[converted.id] = converted, message
        if message["role"] == "assistant" and self.last_size:
            written = self.count([message]) - self.count([])
            converted.response_metadata["model_provider"] = PROVIDER
            converted.usage_metadata = {
                "input_tokens": self.last_size,
                "output_tokens": written,
                "total_tokens": self.last_size + written,
            }
        if (position, message["role"]) == (0, "system"):
            self.system = converted
        else:
            self.state["messages"].append(converted)

    def to_chat(self, messages):
        pairs = ((m, *self.originals.get(m.id, (None, None))) for m in messages if m is not None)
        return [chat if m is ours else convert_to_openai_messages(m) for m, ours, chat in pairs]

    def send(self, system, messages):
        self.sent = self.to_chat([system, *messages])
        self.last_size = self.count(self.sent)


class LangChain(_Family):
    """As in its documentation: a trigger at 80% of the window, and defaults otherwise."""

    def set_up(self, **settings):
        super().set_up()
        self.middleware = SummarizationMiddleware(self.model, trigger=("fraction", 0.8), **settings)

    def request(self, history):
        with self.charged():
            update = self.middleware.before_model(self.state, None)
        if update:
            _remove_all, *self.state["messages"] = update["messages"]
        self.send(self.system, self.state["messages"])
        return self.sent


class TunedLangChain(LangChain):
    """Keeps 30% of the window, and shows the summariser all that is cut."""

    def set_up(self):
        super().set_up(keep=("fraction", 0.3), trim_tokens_to_summarize=None)


class DeepAgents(_Family):
    """The two middlewares that `create_deep_agent` stacks, offloading to a temporary folder."""

    def set_up(self):
        super().set_up()
        self.folder = tempfile.TemporaryDirectory()
        backend = FilesystemBackend(root_dir=self.folder.name, virtual_mode=True)
        self.files = FilesystemMiddleware(backend=backend)
        self.summarization = create_summarization_middleware(self.model, backend)

    def add(self, position, message):
        super().add(position, message)
        if message["role"] == "tool":
            call = {"id": message["tool_call_id"], "name": "recorded", "args": {}}
            running = ToolCallRequest(tool_call=call, tool=None, state=self.state, runtime=None)
            messages = self.state["messages"]
            with self.charged():
                messages[-1] = self.files.wrap_tool_call(running, lambda _: messages[-1])

    def request(self, history):
        request = ModelRequest(
            model=self.model,
            system_message=self.system,
            messages=self.state["messages"],
            tools=self.tools,
            state=self.state,
        )
        with self.charged():
            inner = partial(self._wrapped, self.summarization, self._provider)
            self._wrapped(self.files, inner, request)
        return self.sent

    def _wrapped(self, middleware, handler, request):
        """Call one middleware, and apply its update to the state as the graph would."""
        outcome = middleware.wrap_model_call(request, handler)
        if isinstance(outcome, ModelResponse):
            return outcome
        with self.refunded():
            update = outcome.command.update
            edits = {message.id: message for message in update.get("messages", ())}
            messages = [edits.get(message.id, message) for message in self.state["messages"]]
            self.state = {**self.state, **update, "messages": messages}
        return outcome.model_response

    def _provider(self, request):
        with self.refunded():
            if ensure_config()["metadata"].get("lc_source") == "summarization":
                prompt = self.to_chat([request.system_message, *request.messages])
                return ModelResponse([AIMessage(self.summarize(prompt))])
            self.send(request.system_message, request.messages)
            if self.last_size > self.limit:
                raise ContextOverflowError("The request is over the limit.")
            return ModelResponse([AIMessage("")])
