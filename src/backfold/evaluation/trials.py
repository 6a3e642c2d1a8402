"""One compactor on one planted case: what became of each fact, and what a model then did."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Literal

from backfold.core.messages import Json, Message, Text
from backfold.core.needs import readable
from backfold.engine.binding import recall_schema
from backfold.evaluation.acting import Action, Model, act
from backfold.evaluation.cases import TOOLS, Case, Fact
from backfold.evaluation.chat_form import CHAT
from backfold.evaluation.contestants import Contestant, Run, Settings
from backfold.evaluation.replay import Score, attempt, reply_positions

CONTROL = "uncompacted"
MAX_READS = 10_000

State = Literal["verbatim", "recoverable", "lost"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Survival:
    kind: str
    age: str
    place: str
    cuts: int
    """Made since it was planted."""
    state: State
    by_search: bool
    """It is recoverable, but no address in the request leads to it."""
    shown_to_summarizer: bool
    """It is not verbatim, though a stand-in summary that kept everything would hold it."""
    overruled: bool
    """The rule that it replaced is the request's last word on the matter."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    policy: str
    seed: int
    language: str
    facts: list[Survival] = field(default_factory=list)
    cuts: int = 0
    rescues: int = 0
    invalid: int = 0
    too_large: int = 0
    failed: int = 0
    first_error: str = ""
    dead_addresses: int = 0
    action: Action | None = None

    @classmethod
    def from_json(cls, record: Json) -> "Trial":
        facts = [Survival(**fact) for fact in record["facts"]]
        action = record["action"] and Action(**record["action"])
        return cls(**{**record, "facts": facts, "action": action})


def trial(
    case: Case, contestant: Contestant, settings: Settings, recall: bool, model: Model | None
) -> Trial:
    tools = [*TOOLS, recall_schema(CHAT)] if recall else TOOLS
    with closing(contestant.start(tools, settings)) as run:
        score, cuts_at = Score(), []
        for at in (*reply_positions(case.messages), len(case.messages)):
            sent = attempt(run, case.messages[:at], settings.limit, score)
            cuts_at += [at] if sent and sent.cut else []
        request = run.provider.text if sent else ""
        recall = recall and run.addresses is not None
        reads = _Reads(run, case, request) if recall and sent else None
        facts = [_survival(fact, case, run, request, reads, cuts_at) for fact in case.facts]
        offered = tools if recall else TOOLS
        counts = ("cuts", "rescues", "invalid", "too_large", "failed", "first_error")
        return Trial(
            policy=contestant.name,
            seed=case.seed,
            language=case.language,
            facts=facts,
            dead_addresses=reads.dead if reads else 0,
            **{name: getattr(score, name) for name in counts},
            action=_action(case, run, settings, model, offered) if model else None,
        )


def control(case: Case, model: Model, bare: bool) -> Trial:
    """What the model does when nothing was compacted."""
    history = case.bare if bare else case.messages
    action = act(case, history, lambda messages: model.answer(messages, TOOLS))
    return Trial(policy=CONTROL, seed=case.seed, language=case.language, action=action)


def _action(case: Case, run: Run, settings: Settings, model: Model, tools: list[Json]) -> Action:
    def ask(history: list[Json]) -> Message:
        sent = attempt(run, history, settings.limit, Score())
        if sent is None or not sent.receipt.valid or sent.receipt.tokens > settings.limit:
            return Message("assistant", (Text("[There was no request that could be sent.]"),))
        return model.answer(sent.messages, tools)

    return act(case, case.messages, ask, None if tools is TOOLS else run.answer_recall)


class _Reads:
    """Every read that the request makes possible, really done."""

    def __init__(self, run: Run, case: Case, request: str) -> None:
        self._run, self.dead = run, 0
        history = "\n".join(readable(CHAT.read(item)) for item in case.messages)
        self._known = set(self._addresses_in(history))  # Mere look-alikes.
        self.by_address = self._follow(self._addresses_in(request))
        try:
            self.by_search = self._follow(run.search(case.service))
        except Exception:  # An outside compactor may raise anything.
            self.by_search = []

    def _addresses_in(self, text: str) -> list[str]:
        pattern = self._run.addresses
        return [match[0] for match in pattern.finditer(text)] if pattern else []

    def _follow(self, addresses: Iterable[str]) -> list[str]:
        """An archived text may itself hold addresses."""
        pending = list(addresses)
        texts: list[str] = []
        while pending and len(texts) < MAX_READS:
            if (address := pending.pop()) in self._known:
                continue
            self._known.add(address)
            try:
                texts.append(self._run.recall(address))
            except Exception:
                self.dead += 1
            else:
                pending += self._addresses_in(texts[-1])
        return texts


def _survival(
    fact: Fact, case: Case, run: Run, request: str, reads: _Reads | None, cuts_at: list[int]
) -> Survival:
    verbatim = fact.text in request
    by_address = reads is not None and any(fact.original in text for text in reads.by_address)
    by_search = reads is not None and any(fact.original in text for text in reads.by_search)
    return Survival(
        kind=fact.kind,
        age=case.ages[fact.kind],
        place=fact.place,
        cuts=sum(at >= case.positions[fact.kind] for at in cuts_at),
        state="verbatim" if verbatim else "recoverable" if by_address or by_search else "lost",
        by_search=by_search and not (verbatim or by_address),
        shown_to_summarizer=not verbatim and run.summaries.were_shown(fact.text),
        overruled=bool(fact.replaces) and request.rfind(fact.replaces) > request.rfind(fact.text),
    )
