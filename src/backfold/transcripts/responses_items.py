"""Items of the Responses API, which Codex and NeMo Gym both store."""

from collections.abc import Sequence

from backfold.core.messages import Json
from backfold.core.tokens import Usage
from backfold.transcripts import content
from backfold.transcripts.recorder import Recorder, ToolCall

_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")


class Items:
    """Gathers adjacent reasoning, text and calls into one reply."""

    def __init__(self, log: Recorder) -> None:
        self._log = log
        self._reply: list[Json] = []
        self._usage: Usage | None = None
        self._last: Sequence[int] = ()

    def add(self, item: Json) -> None:
        kind, role = item.get("type"), item.get("role")
        if role == "assistant" or kind == "reasoning" or kind in _CALLS:
            self._reply.append(item)
        elif kind in _RESULTS:
            self.end_reply()
            self._log.result(item["call_id"], item.get("output"))
        elif role:
            self.end_reply()
            self._log.say("user" if role == "user" else "system", item.get("content"))
            self._last = ()

    def count(self, usage: Usage) -> None:
        """Usage is written after its reply, and sometimes after the reply's results."""
        if self._reply:
            self._usage = usage
        elif self._last and usage.input:
            self._log.usage.setdefault(self._last[0], usage)

    def end_reply(self) -> None:
        if not self._reply:
            return
        texts, thoughts = [], [content.thinking(self._reply)]
        for item in self._reply:
            text = content.text(item.get("content")) if "role" in item else ""
            if text.startswith("<think>") and "</think>" in text:
                thought, _, text = text.removeprefix("<think>").partition("</think>")
                thoughts.append(thought.strip())
                text = text.lstrip()
            texts.append(text)
        calls = [
            ToolCall(item["call_id"], item["name"], item.get("arguments", item.get("input")))
            for item in content.of_type(self._reply, *_CALLS)
        ]
        thinking = "\n".join(filter(None, thoughts))
        self._last = self._log.reply(texts, calls, thinking=thinking, usage=self._usage)
        self._reply, self._usage = [], None
