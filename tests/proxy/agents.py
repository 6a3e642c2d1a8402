"""The same small agent on each official SDK. It knows nothing of Backfold."""

import json
from dataclasses import dataclass

import anthropic
import openai
from google import genai
from google.genai import types
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.proxy.rig import TASK, page

SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}}
TOOL = {"name": "read", "description": "Read a page."}


@dataclass
class Turn:
    text: str
    calls: list
    """Each is an id, a name and arguments."""
    tokens: int


class Agent:
    def __init__(self, url, stream=False, http_client=None):
        self.stream, self.turns = stream, []
        self.history = [{"role": "user", "content": TASK}]
        self.connect(url, http_client)

    def step(self):
        turn = self.ask()
        self.turns.append(turn)
        assert all(name == "read" for _, name, _ in turn.calls)
        if turn.calls:
            self.answer([(id, page(int(given["page"]))) for id, _, given in turn.calls])
        return bool(turn.calls)

    def run(self):
        while self.step():
            assert len(self.turns) < 200
        return self.turns


class ChatAgent(Agent):
    def connect(self, url, http_client=None):
        self.client = openai.OpenAI(
            base_url=f"{url}/v1", api_key="sk-secret", max_retries=0, http_client=http_client
        )

    def ask(self):
        tools = [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}]
        request = {"model": "m", "messages": self.history, "tools": tools, "max_tokens": 500}
        if self.stream:
            state = ChatCompletionStreamState()
            for chunk in self.client.chat.completions.create(**request, stream=True):
                state.handle_chunk(chunk)
            reply = state.current_completion_snapshot
        else:
            reply = self.client.chat.completions.create(**request)
        message = reply.choices[0].message
        self.history.append(message.model_dump(exclude_none=True))
        calls = [(c.id, c.function.name, c.function.arguments) for c in message.tool_calls or ()]
        assert reply.choices[0].finish_reason == ("tool_calls" if calls else "stop")
        return Turn(message.content or "", _parsed(calls), reply.usage.prompt_tokens)

    def answer(self, results):
        self.history += [{"role": "tool", "tool_call_id": id, "content": t} for id, t in results]


class ResponsesAgent(ChatAgent):
    def ask(self):
        tools = [{"type": "function", **TOOL, "parameters": SCHEMA}]
        request = {"model": "m", "input": self.history, "tools": tools, "max_output_tokens": 500}
        if self.stream:
            with self.client.responses.stream(**request, store=False) as stream:
                numbers = [event.sequence_number for event in stream]
                reply = stream.get_final_response()
            assert numbers == list(range(len(numbers)))
        else:
            reply = self.client.responses.create(**request, store=False)
        self.history += [item.model_dump(exclude_none=True) for item in reply.output]
        calls = [(c.call_id, c.name, c.arguments) for c in reply.output if hasattr(c, "call_id")]
        return Turn(reply.output_text, _parsed(calls), reply.usage.input_tokens)

    def answer(self, results):
        kind = "function_call_output"
        self.history += [{"type": kind, "call_id": id, "output": text} for id, text in results]


class AnthropicAgent(Agent):
    def connect(self, url, http_client=None):
        self.client = anthropic.Anthropic(
            base_url=url, api_key="sk-secret", max_retries=0, http_client=http_client
        )

    @property
    def request(self):
        tools = [{**TOOL, "input_schema": SCHEMA}]
        return {"model": "claude-fable-5-1", "messages": self.history, "tools": tools}

    def ask(self):
        if self.stream:
            with self.client.messages.stream(**self.request, max_tokens=500) as stream:
                reply = stream.get_final_message()
        else:
            reply = self.client.messages.create(**self.request, max_tokens=500)
        blocks = [block.model_dump(exclude_none=True) for block in reply.content]
        self.history.append({"role": "assistant", "content": blocks})
        calls = [(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
        assert reply.stop_reason == ("tool_use" if calls else "end_turn")
        return Turn("".join(b.get("text", "") for b in blocks), calls, reply.usage.input_tokens)

    def answer(self, results):
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": t} for id, t in results]
        self.history.append({"role": "user", "content": blocks})


class GeminiAgent(Agent):
    """It keeps streamed text in the pieces in which it came."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.history = [types.Content(role="user", parts=[types.Part(text=TASK)])]

    def connect(self, url, http_client=None):
        options = types.HttpOptions(base_url=url, httpx_client=http_client)
        self.client = genai.Client(api_key="sk-secret", http_options=options)

    def ask(self):
        tool = types.Tool(function_declarations=[{**TOOL, "parameters": SCHEMA}])
        config = types.GenerateContentConfig(tools=[tool], max_output_tokens=500)
        request = {"model": "gemini-3-pro", "contents": self.history, "config": config}
        if self.stream:
            chunks = list(self.client.models.generate_content_stream(**request))
        else:
            chunks = [self.client.models.generate_content(**request)]
        ends = [bool(chunk.candidates[0].finish_reason) for chunk in chunks]
        assert ends == [False] * (len(chunks) - 1) + [True]
        parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
        self.history.append(types.Content(role="model", parts=parts))
        calls = [(None, c.name, c.args) for part in parts if (c := part.function_call)]
        text = "".join(part.text or "" for part in parts if not part.thought)
        return Turn(text, calls, chunks[-1].usage_metadata.prompt_token_count)

    def answer(self, results):
        answer = types.Part.from_function_response
        parts = [answer(name="read", response={"output": text}) for _, text in results]
        self.history.append(types.Content(role="user", parts=parts))


def _parsed(calls):
    return [(id, name, json.loads(text)) for id, name, text in calls]


AGENTS = {
    "chat": ChatAgent,
    "responses": ResponsesAgent,
    "anthropic": AnthropicAgent,
    "gemini": GeminiAgent,
}
