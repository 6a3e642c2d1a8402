"""The summariser of a run, metered. Without a real one, a stand-in gives two bounds at once.

The stand-in answers with a numbered blank of a usual summary's size, and remembers what it was
shown. The request alone then says what is kept if summaries keep nothing. The request and that
memory say what is kept if they keep everything, which no summary of that size can.
"""

import json
import re
from collections.abc import Iterator
from functools import cache

from backfold.core.messages import Json
from backfold.core.needs import readable
from backfold.core.policy import SummaryRequest
from backfold.core.tokens import Counter
from backfold.evaluation.chat_form import CHAT
from backfold.summarizers import Summarizer

STAND_IN_TOKENS = 800
_BLANK = re.compile(r"\[stand-in summary (\d{1,9})\]")
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\[\"\\/nrt])+")


class Summaries(Summarizer):
    """For one conversation."""

    def __init__(self, real: Summarizer | None, window: int, tokens: Counter) -> None:
        super().__init__(self.of_messages)
        self.calls: list[tuple[int, int]] = []
        """Tokens in and out."""
        self._real, self._agent_window, self._tokens = real, window, tokens
        self._shown: list[str] = []
        self._reach: list[set[int]] = []
        """For each blank: itself, the blanks that it was shown, and so on back."""
        self._saw = cache(lambda number, text: text in self._shown[number])

    async def asummarize(self, request: SummaryRequest) -> str:
        prompt = request.system + request.before + request.transcript + request.after
        if self._real is None:
            summary = self._blank(prompt, request.max_output)
        else:
            summary = await self._real.asummarize(request)
        self.calls.append((self._tokens(prompt), self._tokens(summary)))
        return summary

    def of_messages(self, messages: list[Json]) -> str:
        """The form that an outside compactor calls."""
        prompt = "\n\n".join(readable(CHAT.read(item)) for item in messages)
        return self.summarize(SummaryRequest(transcript=prompt, window=self._agent_window))

    def behind(self, request: str) -> list[int]:
        """The blanks that a request holds, directly or through later ones; newest first."""
        return sorted({n for held in self._held(request) for n in self._reach[held]}, reverse=True)

    def were_shown(self, blanks: list[int], text: str) -> bool:
        return any(self._saw(number, text) for number in blanks)

    def _held(self, text: str) -> Iterator[int]:
        numbers = map(int, _BLANK.findall(text)) if self._shown else ()
        return (number for number in numbers if number < len(self._shown))

    def _blank(self, prompt: str, max_output: int | None) -> str:
        number = len(self._shown)
        self._reach.append({number, *self.behind(prompt)})
        # Policies show a call's arguments as JSON, and a model would read through the escapes.
        self._shown.append(prompt + _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), prompt))
        size = min(STAND_IN_TOKENS, self._agent_window // 10, max_output or STAND_IN_TOKENS)
        filler = " and so on"
        return f"[stand-in summary {number}]" + filler * (size * 100 // self._tokens(filler * 100))
