"""Many planted cases under several compactors, in a run that can be stopped and resumed."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from hashlib import blake2b
from pathlib import Path

from backfold import __version__
from backfold.core.errors import SettingsError
from backfold.core.messages import Json
from backfold.evaluation.acting import Model
from backfold.evaluation.cases import build
from backfold.evaluation.contestants import Contestant, Settings
from backfold.evaluation.filler import Step
from backfold.evaluation.trials import CONTROL, Trial, control, trial

MIN_LIMIT = 1_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Experiment:
    settings: Settings
    seeds: range
    cuts: int = 3
    real: Sequence[Step] = ()
    """The history to plant the facts in. By default it is generated."""
    recall: bool = True
    model: Model | None = None
    bare_control: bool = False

    def to_json(self) -> Json:
        """All that a trial depends on, besides its policy and its seed."""
        digest = blake2b(json.dumps(self.real).encode(), digest_size=8).hexdigest()
        return {
            **self.settings.to_json(),
            "version": __version__,
            "cuts": self.cuts,
            "history": digest if self.real else "generated",
            "recall": self.recall,
            "model": self.model and self.model.name,
            "control": self.model and ("bare" if self.bare_control else "whole"),
        }

    def run(
        self,
        contestants: Sequence[Contestant],
        log: Path | None = None,
        on_progress: Callable[[int, int], object] = lambda done, total: None,
    ) -> list[Trial]:
        if self.settings.limit < MIN_LIMIT:
            raise SettingsError(f"A case needs {MIN_LIMIT:,} tokens of room. Give a larger window.")
        conditions = self.to_json()
        names = [each.name for each in contestants] + ([CONTROL] if self.model else [])
        done = {(each.policy, each.seed): each for each in _logged(log, conditions)}
        _append(log, "")  # A path that cannot be written should fail before any work.
        for number, seed in enumerate(self.seeds):
            on_progress(number, len(self.seeds))
            for each in self._trials(
                seed, contestants, {n for n in names if (n, seed) not in done}
            ):
                done[each.policy, seed] = each
                # The newline leads, so that a line which a crash cut short spoils no other.
                _append(log, "\n" + json.dumps({"conditions": conditions, "trial": asdict(each)}))
        return [done[name, seed] for name in names for seed in self.seeds]

    def _trials(
        self, seed: int, contestants: Sequence[Contestant], wanted: set[str]
    ) -> Iterator[Trial]:
        if wanted:
            case = build(seed, self.cuts, self.settings, self.real)
            if self.model and CONTROL in wanted:
                yield control(case, self.model, self.bare_control)
            for each in contestants:
                if each.name in wanted:
                    yield trial(case, each, self.settings, self.recall, self.model)


def _logged(log: Path | None, conditions: Json) -> Iterator[Trial]:
    """The finished trials. One whose line was cut short is simply run again."""
    lines = log.read_bytes().decode("utf-8-sig", "replace") if log and log.exists() else ""
    for line in filter(None, map(str.strip, lines.split("\n"))):
        if not '{"conditions": '.startswith(line[:15]):
            raise SettingsError(f"{log} is not a log of `backfold eval`. Name a new file.")
        try:
            record = json.loads(line)
            theirs, found = dict(record["conditions"]), Trial.from_json(record["trial"])
        except (ValueError, LookupError, TypeError):
            continue
        if changed := [name for name in conditions if theirs.get(name) != conditions[name]]:
            raise SettingsError(
                f"{log} is from a run with another {' and '.join(changed)}. "
                "Use the same settings, or name a new file."
            )
        yield found


def _append(log: Path | None, text: str) -> None:
    if log is None:
        return
    try:
        with log.open("a", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise SettingsError(f"{log}: {error.strerror}. Choose another path.") from None
