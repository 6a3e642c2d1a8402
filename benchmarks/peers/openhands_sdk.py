"""The OpenHands SDK's default condenser, over a view that grows event by event."""

from types import SimpleNamespace

from openhands.sdk import LLM, Action, Message, Observation, TextContent, event
from openhands.sdk.agent.utils import prepare_llm_messages
from openhands.sdk.context.condenser.llm_summarizing_condenser import default_condenser
from openhands.sdk.context.view import View
from openhands.sdk.llm import MessageToolCall
from openhands.sdk.tool.client_tool import ClientTool, ClientToolSpec

from backfold.evaluation.chat_form import CHAT
from peers.peer import Peer

MAX_CONDENSATIONS = 20
"""For one request. The SDK itself would go on until the agent's iterations ran out."""


class RecordedAction(Action):
    pass


class RecordedObservation(Observation):
    pass


class OpenHands(Peer):
    def set_up(self):
        peer = self

        class Summarizing(LLM):
            def generate(self, messages, **_):
                with peer.refunded():
                    text = peer.summarize(peer.llm.format_messages_for_llm(messages))
                    reply = Message(role="assistant", content=[TextContent(text=text)])
                return SimpleNamespace(id="summary", attempt_id=None, message=reply)

        # The model's name only picks the tokenizer, o200k_base.
        limits = {"max_input_tokens": self.limit, "max_output_tokens": self.reserve}
        self.llm = LLM(model="gpt-4o", usage_id="agent", **limits)
        self.condenser = default_condenser(Summarizing(model="gpt-4o", usage_id="sum", **limits))
        self.view, self.actions = View(), {}

    def add(self, position, message):
        for each in self._events(position, CHAT.read(message)):
            with self.charged():
                self.view.append_event(each)

    def request(self, history):
        for _ in range(MAX_CONDENSATIONS):
            with self.charged():
                outcome = self.condenser.condense(self.view, agent_llm=self.llm)
            if isinstance(outcome, View):
                request = self.llm.format_messages_for_llm(prepare_llm_messages(outcome))
                if self.count(request) <= self.limit:
                    return request
                outcome = event.CondensationRequest()
            with self.charged():
                self.view.append_event(outcome)
        raise RuntimeError(f"It still did not fit after {MAX_CONDENSATIONS} condensations.")

    def _events(self, position, message):
        """Images are not carried over."""
        content = [TextContent(text=message.text)] if message.text else []
        if (position, message.role) == (0, "system"):
            tools = [ClientTool.from_spec(ClientToolSpec(**t["function"])) for t in self.tools]
            return [event.SystemPromptEvent(system_prompt=content[0], tools=tools)]
        if message.results:
            return [self._observation(result) for result in message.results]
        if message.calls:
            thoughts = [content] + [[]] * (len(message.calls) - 1)
            pairs = zip(message.calls, thoughts, strict=True)
            return [self._action(position, call, thought) for call, thought in pairs]
        source = "agent" if message.role == "assistant" else "user"
        said = Message(role=message.role, content=content)
        return [event.MessageEvent(source=source, llm_message=said)]

    def _action(self, position, call, thought):
        written = {"id": call.id, "name": call.name, "arguments": call.text}
        self.actions[call.id] = event.ActionEvent(
            llm_response_id=str(position),
            thought=thought,
            action=RecordedAction(),
            tool_name=call.name,
            tool_call_id=call.id,
            tool_call=MessageToolCall(origin="completion", **written),
        )
        return self.actions[call.id]

    def _observation(self, result):
        action = self.actions[result.call_id]
        return event.ObservationEvent(
            action_id=action.id,
            tool_name=action.tool_name,
            tool_call_id=result.call_id,
            observation=RecordedObservation.from_text(result.text),
        )
