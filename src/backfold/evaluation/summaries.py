"""The summariser of a run, metered. Without a real one, a stand-in gives two bounds at once.

The stand-in answers with a numbered blank of a usual summary's size, and remembers what it was
shown. The request alone then says what is kept if summaries keep nothing. The request and that
memory say what is kept if they keep everything, which no summary of that size can.
"""

import html
import json
import re
from functools import cache

from backfold.core.messages import Json
from backfold.core.needs import readable
from backfold.core.policy import SummaryRequest
from backfold.core.tokens import Counter
from backfold.evaluation.chat_form import CHAT
from backfold.evaluation.provider import Receipt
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
        self._in_force: set[int] = set()
        self._answers: dict[str, bool] = {}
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

    def follow(self, receipt: Receipt) -> None:
        """Note which blanks the newest request holds."""
        earlier = set() if receipt.rewritten else self._in_force
        if (now := earlier | self._behind(receipt.added)) != self._in_force:
            self._in_force, self._answers = now, {}

    def were_shown(self, text: str) -> bool:
        """Whether the request would hold `text`, had its summaries kept all they were shown."""
        if text not in self._answers:
            newest_first = sorted(self._in_force, reverse=True)
            self._answers[text] = any(self._saw(number, text) for number in newest_first)
        return self._answers[text]

    def _behind(self, text: str) -> set[int]:
        numbers = map(int, _BLANK.findall(text)) if self._shown else ()
        return {n for held in numbers if held < len(self._reach) for n in self._reach[held]}

    def _blank(self, prompt: str, max_output: int | None) -> str:
        number = len(self._shown)
        self._reach.append({number} | self._behind(prompt))
        # Policies show history as XML and arguments as JSON. A model reads through both escapes.
        bare = html.unescape(prompt)
        readings = (prompt, bare, _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), bare))
        self._shown.append("\n".join(dict.fromkeys(readings)))
        size = min(STAND_IN_TOKENS, self._agent_window // 10, max_output or STAND_IN_TOKENS)
        filler = " and so on"
        return f"[stand-in summary {number}]" + filler * (size * 100 // self._tokens(filler * 100))
