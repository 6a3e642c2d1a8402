"""Replaying one conversation under one compactor: a request before each recorded reply."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from itertools import accumulate

from backfold.core.history import Settled
from backfold.core.messages import Json, Text
from backfold.core.needs import Need, needs
from backfold.evaluation.chat_form import CHAT
from backfold.evaluation.contestants import Run, Sent, Settings
from backfold.evaluation.prices import Price, in_tokens
from backfold.evaluation.provider import Receipt, size, tools_size

KINDS = ("lines", "names", "prompts")
MAX_PROMPT_CHARS = 2_000
"""A longer user text is taken for a paste, which nobody expects to stay whole."""


@dataclass(slots=True)
class Score:
    requests: int = 0
    invalid: int = 0
    too_large: int = 0
    failed: int = 0
    """Steps at which the compactor raised an error. They miss all that they needed."""
    first_error: str = ""
    cuts: int = 0
    rescues: int = 0
    rewrites: int = 0
    """Requests that did not extend the one before, and so lost part of the cache."""
    summaries: int = 0
    billed: float = 0.0
    money: float = 0.0
    judged: int = 0
    """Requests for which the whole history no longer fitted. Only their needs count."""
    judged_tokens: int = 0
    judged_on_rescue: int = 0
    needed: Counter[str] = field(default_factory=Counter)
    missed: Counter[str] = field(default_factory=Counter)
    missed_at_best: Counter[str] = field(default_factory=Counter)
    """Missed even if each stand-in summary kept all that it was shown."""

    def __add__(self, other: "Score") -> "Score":
        sums = {f.name: getattr(self, f.name) + getattr(other, f.name) for f in fields(self)}
        return Score(**{**sums, "first_error": self.first_error or other.first_error})


@dataclass(frozen=True, slots=True)
class Recording:
    """A conversation in chat form, with what no compactor changes worked out once."""

    name: str
    model: str
    """Only for its prices. Compactors are not told, as the tokenizer here is not its own."""
    messages: list[Json]
    tools: list[Json]
    sizes: list[int]
    """Of the uncompacted request before each message."""
    fixed: int
    """The size of the system text and the tools."""
    needs: dict[int, list[Need]]
    prompts: dict[int, list[str]]

    @classmethod
    def of(cls, name: str, body: Json, settings: Settings) -> "Recording":
        request, tokens = CHAT.open(body), settings.tokens
        messages = [CHAT.read(item) for item in body["messages"]]
        each = (size(message, tokens) for message in messages)
        sizes = list(accumulate(each, initial=tools_size(request.tools, tokens)))
        prompts = {
            index: [
                text
                for part in message.parts
                if isinstance(part, Text) and 0 < len(text := part.text.strip()) <= MAX_PROMPT_CHARS
            ]
            for index, message in enumerate(messages)
            if message.role == "user"
        }
        fixed, needed = sizes[len(request.leading)], needs(messages, split_replies=False)
        items: list[Json] = list(map(Settled, body["messages"]))
        return cls(name, request.model, items, request.tools, sizes, fixed, needed, prompts)


def reply_positions(messages: list[Json]) -> list[int]:
    """Where the model was called. A greeting that follows only system text is no reply."""
    start = len(CHAT.open({"messages": messages}).leading) + 1
    return [at for at in range(start, len(messages)) if messages[at]["role"] == "assistant"]


def attempt(run: Run, history: list[Json], limit: int, score: Score) -> Sent | None:
    """One step, with its faults and cuts added to `score`."""
    score.requests += 1
    try:
        sent = run.send(history)
    except Exception as error:  # An outside compactor may raise anything.
        score.failed += 1
        score.first_error = score.first_error or f"{type(error).__name__}: {error}"
        return None
    run.summaries.follow(sent.receipt)
    score.invalid += not sent.receipt.valid
    score.too_large += sent.receipt.tokens > limit
    score.rewrites += sent.receipt.rewritten
    score.cuts += sent.cut
    score.rescues += sent.rescued
    return sent


def replay(
    recording: Recording,
    run: Run,
    settings: Settings,
    price: Price | None = None,
    on_request: Callable[[], object] = lambda: None,
) -> Score:
    score, prompts, told = Score(), _Prompts(), 0
    for at in reply_positions(recording.messages):
        sent = attempt(run, recording.messages[:at], settings.limit, score)
        on_request()
        for index in range(told, at):
            prompts.add(recording.prompts.get(index, []), run.provider.text)
        told = at
        if sent is not None:
            receipt = sent.receipt
            _bill(score, price, cached=receipt.cached, fresh=receipt.tokens - receipt.cached)
            prompts.follow(receipt)
        if recording.sizes[at] > settings.limit:
            _judge(score, run, sent, recording.needs.get(at, []), prompts)
    for read, written in run.summaries.calls:
        score.summaries += 1
        _bill(score, price, plain=read, output=written)
    return score


class _Prompts:
    """The user's prompts so far. Between cuts, only the missing ones are looked for again."""

    def __init__(self) -> None:
        self.times = Counter[str]()
        self.missing: list[str] = []

    def add(self, texts: list[str], request: str) -> None:
        for text in texts:
            if text not in self.times and text not in request:
                self.missing.append(text)
            self.times[text] += 1

    def follow(self, receipt: Receipt) -> None:
        doubtful = self.times if receipt.rewritten else self.missing
        self.missing = [text for text in doubtful if text not in receipt.added]


def _judge(
    score: Score, run: Run, sent: Sent | None, needed: list[Need], prompts: _Prompts
) -> None:
    score.judged += 1
    score.judged_tokens += sent.receipt.tokens if sent else 0
    score.judged_on_rescue += bool(sent and sent.on_rescue)
    score.needed.update(f"{need.kind}s" for need in needed)
    score.needed["prompts"] += prompts.times.total()
    request = run.provider.text if sent else ""
    missed = [(f"{need.kind}s", need.text, 1) for need in needed if need.text not in request]
    lost = prompts.missing if sent else prompts.times
    for kind, text, times in missed + [("prompts", text, prompts.times[text]) for text in lost]:
        score.missed[kind] += times
        if not (sent and run.summaries.were_shown(text)):
            score.missed_at_best[kind] += times


def _bill(score: Score, price: Price | None, **tokens: int) -> None:
    score.billed += in_tokens(**tokens)
    score.money += price(**tokens) if price else 0
