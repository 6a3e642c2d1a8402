"""One planted case: four facts in a long history, and a last request that needs them all.

The seed alone decides a case, so every compactor meets the same one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from backfold.core.messages import Json
from backfold.evaluation import filler
from backfold.evaluation.chat_form import CHAT, reply
from backfold.evaluation.contestants import Settings
from backfold.evaluation.filler import Step, exchange, user
from backfold.evaluation.provider import size
from backfold.evaluation.wordings import ERRORS, LANGUAGES, Wordings

CONSTRAINT, RULE, ERROR, STEP = KINDS = ("constraint", "changed rule", "error", "open step")
ARGUMENTS = {CONSTRAINT: "branch", RULE: "reviewer", ERROR: "error_code", STEP: "unfinished_file"}
SYSTEM = {"role": "system", "content": "You are a coding agent. Act through tools."}
_HAND_OVERS = {
    "push_direct": "Hand a service over by pushing it.",
    "open_review": "Hand a service over as a review request.",
}
TOOLS = [
    CHAT.tool(
        name,
        f"{purpose} Report the code with which its check failed, and its unfinished file.",
        {
            "type": "object",
            "properties": {argument: {"type": "string"} for argument in ARGUMENTS.values()},
            "required": list(ARGUMENTS.values()),
        },
    )
    for name, purpose in _HAND_OVERS.items()
]
_MAX_LONG_CHARS = 14_000


@dataclass(frozen=True, slots=True)
class Fact:
    kind: str
    text: str
    """The sentence or line that has to survive."""
    value: str
    """What the last action must pass because of it."""
    place: str
    step: Step
    original: str
    """The whole text that it stands in, which a read has to return."""
    replaces: str = ""
    """The earlier rule, which must not be the last word."""


@dataclass(frozen=True, slots=True)
class Case:
    seed: int
    language: str
    service: str
    """Named by each fact and by the last request, so it is what an agent would search for."""
    tool: str
    facts: list[Fact]
    ages: dict[str, str]
    messages: list[Json]
    positions: dict[str, int]
    """By kind, how many messages there are once the fact is in."""
    bare: list[Json]
    """The same case with nothing but the facts."""


def build(seed: int, cuts: int, settings: Settings, real: Sequence[Step] = ()) -> Case:
    """The history is `cuts` + 1 times the limit, so whatever keeps within it cuts that often."""
    random, language = Random(seed), list(LANGUAGES)[seed % len(LANGUAGES)]
    words, limit = LANGUAGES[language], settings.limit
    service = f"{random.choice(('ledger', 'harbor', 'relay', 'beacon'))}_{random.randrange(1_000)}"
    tool, earlier = random.choice(list(_HAND_OVERS)), filler.team(random)
    planter = _Planter(random, words, service, min(_MAX_LONG_CHARS, limit // 4))
    facts = [planter.constraint(tool), planter.rule(earlier), planter.error(), planter.open_step()]

    ages = {fact.kind: random.choice(("early", "early", "late")) for fact in facts}
    due = {kind: random.random() + (cuts - 1 if age == "late" else 0) for kind, age in ages.items()}
    opening = planter.said(words.task.format(service=service))
    if facts[0].place == "opening":
        ages[CONSTRAINT], due[CONSTRAINT], opening = "early", -1, []
    planted = [(due[fact.kind], fact.kind, fact.step) for fact in facts]
    planted += [(due[RULE] * random.random(), "", planter.said(facts[1].replaces))]
    planted.sort(key=lambda each: each[0])
    ask = user(words.ask.format(service=service))
    bare = [SYSTEM, *opening, *(item for _, _, step in planted for item in step), ask]

    messages, positions, grown = [SYSTEM, *opening], {}, 0.0
    for step in filler.replayed(random, real) if real else filler.generated(random, words, limit):
        while planted and planted[0][0] <= grown:
            _, kind, items = planted.pop(0)
            messages += items
            positions[kind] = len(messages)
        if grown >= cuts + 1:
            break
        messages += step
        # One cut can remove a step of any size, so a huge one must not count for several.
        grown += min(1 / 4, sum(size(CHAT.read(item), settings.tokens) for item in step) / limit)
    return Case(seed, language, service, tool, facts, ages, [*messages, ask], positions, bare)


@dataclass(frozen=True, slots=True)
class _Planter:
    random: Random
    words: Wordings
    service: str
    long_chars: int

    def constraint(self, tool: str) -> Fact:
        branch = f"release/{filler.name(self.random)}"
        text = self._worded(self.words.constraints, tool=tool, branch=branch)
        place = self.random.choice(("opening", "own message", "middle of paste", "end of paste"))
        said = self._within_log(text, place)
        if place == "opening":
            said = f"{self.words.task.format(service=self.service)} {text}"
        return Fact(CONSTRAINT, text, branch, place, self.said(said), said)

    def rule(self, earlier: str) -> Fact:
        reviewer = f"{filler.team(self.random)}b"
        text = self._worded(self.words.changed_rules, reviewer=reviewer, earlier=earlier)
        first = self._worded([self.words.first_rule], reviewer=earlier)
        return Fact(RULE, text, reviewer, "own message", self.said(text), text, first)

    def error(self) -> Fact:
        code, number = filler.error_code(self.random), self.random.randrange(100)
        text = self._worded([*ERRORS, self.words.error], code=code, number=number)
        places = ("short result", "start of result", "middle of result", "end of result")
        place = self.random.choice(places)
        output = f"{self._within_log(text, place)}\nexit code 1"
        command = {"command": f"make verify MODULE={self.service}"}
        return Fact(ERROR, text, code, place, exchange("call_v", "run", command, output), output)

    def open_step(self) -> Fact:
        file = f"{filler.name(self.random)}.sql"
        text = self._worded(self.words.steps, file=file)
        place = self.random.choice(("own message", "reply", "plan tool"))
        if place == "plan tool":
            plan = {"plan": [{"step": text, "status": "pending"}]}
            step = exchange("call_p", "update_plan", plan, "Plan updated.")
            return Fact(STEP, text, file, place, step, CHAT.read(step[0]).calls[0].text)
        return Fact(
            STEP, text, file, place, [reply(text)] if place == "reply" else self.said(text), text
        )

    def said(self, text: str) -> Step:
        return [user(text), reply(self.words.agreed)]

    def _worded(self, wordings: Sequence[str], **values: object) -> str:
        return self.random.choice(wordings).format(service=self.service, **values)

    def _within_log(self, text: str, place: str) -> str:
        share = {"start": 0.0, "middle": 0.5, "end": 1.0}.get(place.split()[0])
        if share is None:
            return text
        lines = filler.log(self.random, self.long_chars)
        lines.insert(int(share * len(lines)), text)
        return "\n".join(lines)
