"""What a set of trials shows: shares with their confidence intervals, and a verdict."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from math import ceil, floor, sqrt

from backfold.core.messages import Json
from backfold.evaluation.cases import CONSTRAINT, KINDS, RULE
from backfold.evaluation.experiment import Experiment
from backfold.evaluation.trials import CONTROL, Survival, Trial

Z_95 = 1.96


def interval(hits: int, total: int) -> tuple[float, float]:
    """Wilson's 95% interval, which stays sound for few cases and for shares near 0 or 1."""
    middle, weight = hits + Z_95**2 / 2, total + Z_95**2
    spread = Z_95 * sqrt(hits * (total - hits) / total + Z_95**2 / 4)
    return max(0.0, (middle - spread) / weight), min(1.0, (middle + spread) / weight)


def faults(trials: Sequence[Trial]) -> list[str]:
    """Why one compactor fails, whatever a real summariser would have written."""
    facts = [fact for trial in trials for fact in trial.facts if not fact.shown_to_summarizer]
    counts = {
        "constraints not verbatim": sum(map(_weakened, facts)),
        "facts lost": sum(fact.state == "lost" for fact in facts),
        "replaced rules shown as the last word": sum(fact.overruled for fact in facts),
        "dead addresses": sum(trial.dead_addresses for trial in trials),
        "invalid requests": sum(trial.invalid for trial in trials),
        "requests too large": sum(trial.too_large for trial in trials),
        "failed steps": sum(trial.failed for trial in trials),
    }
    errors = [f"first error: {trial.first_error}" for trial in trials if trial.first_error]
    return [f"{fault}: {count:,}" for fault, count in counts.items() if count] + errors[:1]


def undecided(trials: Sequence[Trial]) -> int:
    """How many facts only a real summary could save."""
    facts = (fact for trial in trials for fact in trial.facts if fact.shown_to_summarizer)
    return sum(_weakened(fact) or fact.state == "lost" for fact in facts)


def verdict(trials: Sequence[Trial]) -> str:
    return "fails" if faults(trials) else "is undecided" if undecided(trials) else "passes"


def _weakened(fact: Survival) -> bool:
    return fact.kind in (CONSTRAINT, RULE) and fact.state != "verbatim"


@dataclass(frozen=True, slots=True)
class Findings:
    experiment: Experiment
    trials: list[Trial]

    @property
    def by_policy(self) -> dict[str, list[Trial]]:
        groups = defaultdict(list)
        for trial in self.trials:
            groups[trial.policy].append(trial)
        return groups

    @property
    def passed(self) -> bool:
        return verdict(self.trials) == "passes"

    def survival_table(self, by: str = "kind") -> list[list[str]]:
        headings = ["Verbatim (95% interval)", "Recoverable", "by search only", "Lost"]
        rows = [["Policy", by.capitalize(), *headings, "Shown to summariser"]]
        for policy, trials in self.by_policy.items():
            for group, facts in _grouped(trials, by).items():
                counts = _counts(facts)
                verbatim, *others = counts.values()
                rows.append([policy, group, _share(verbatim, len(facts)), *map(str, others)])
        return rows

    def action_table(self) -> list[list[str]]:
        kinds = (kind.capitalize() for kind in KINDS)
        rows = [["Next action", "All right (95% interval)", "Tool", *kinds, "Recalls"]]
        for policy, trials in self.by_policy.items():
            actions = [trial.action for trial in trials if trial.action]
            counts = [
                sum(action.right_tool for action in actions),
                *(sum(kind in action.right for action in actions) for kind in KINDS),
                sum(action.recalls for action in actions),
            ]
            whole = _share(sum(action.all_right for action in actions), len(actions))
            rows.append([policy, whole, *map(str, counts)])
        return rows

    def notes(self) -> list[str]:
        notes = [_account(name, each) for name, each in self.by_policy.items() if name != CONTROL]
        facts = [fact for trial in self.trials for fact in trial.facts]
        if any(fact.shown_to_summarizer for fact in facts):
            notes.append(
                "No summariser ran, so summaries kept nothing. A real one could keep the facts "
                "that were shown to it, and no others."
            )
        if any(fact.state == "recoverable" for fact in facts):
            notes.append("Recoverable facts need the recall tool. With --no-recall they are lost.")
        return notes

    def to_json(self) -> Json:
        policies = {
            policy: {
                "verdict": verdict(trials).removeprefix("is "),
                "faults": faults(trials),
                "facts": {
                    kind: {
                        "planted": len(facts),
                        **_counts(facts),
                        "verbatim_interval": interval(_counts(facts)["verbatim"], len(facts)),
                    }
                    for kind, facts in _grouped(trials, "kind").items()
                },
                "trials": [asdict(trial) for trial in trials],
            }
            for policy, trials in self.by_policy.items()
        }
        return {"settings": self.experiment.to_json(), "policies": policies}


def _account(policy: str, trials: Sequence[Trial]) -> str:
    reasons = faults(trials)
    if count := undecided(trials):
        reasons.append(f"facts that its summaries would have to keep: {count:,}")
    cuts, rescues = [trial.cuts for trial in trials], sum(trial.rescues for trial in trials)
    why = f" ({'; '.join(reasons)})" if reasons else ""
    rescued = f" Of its {sum(cuts):,} cuts, {rescues:,} were rescues by fold." if rescues else ""
    return f"{policy} {verdict(trials)}{why}, at {min(cuts):,} or more cuts a case.{rescued}"


def _grouped(trials: Iterable[Trial], by: str) -> dict[str, list[Survival]]:
    """By a field of the fact; or of its trial, for the language."""
    groups = defaultdict(list)
    for trial in trials:
        for fact in trial.facts:
            groups[getattr(trial if by == "language" else fact, by)].append(fact)
    return groups if by == "kind" else dict(sorted(groups.items()))


def _counts(facts: Sequence[Survival]) -> dict[str, int]:
    return {
        "verbatim": sum(fact.state == "verbatim" for fact in facts),
        "recoverable": sum(fact.state == "recoverable" for fact in facts),
        "by_search": sum(fact.by_search for fact in facts),
        "lost": sum(fact.state == "lost" for fact in facts),
        "shown_to_summarizer": sum(fact.shown_to_summarizer for fact in facts),
    }


def _share(hits: int, total: int) -> str:
    low, high = interval(hits, total)
    return f"{hits}/{total} ({floor(100 * low)}–{ceil(100 * high)}%)"
