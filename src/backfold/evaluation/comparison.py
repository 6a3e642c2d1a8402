"""Several compactors on the same conversations, and the table that results."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, fields

from backfold.core.errors import SettingsError
from backfold.core.messages import Json
from backfold.evaluation.contestants import Contestant, Settings
from backfold.evaluation.prices import in_dollars
from backfold.evaluation.replay import KINDS, Recording, Score, replay, reply_positions

MAX_FIXED_SHARE = 0.75
"""Of the limit. With more system text than this, every step is a cut and none is informative."""


@dataclass(frozen=True, slots=True)
class Comparison:
    settings: Settings
    priced_as: str | None
    transcripts: list[str]
    left_out: list[tuple[str, str]]
    """Each transcript that no policy was given, and why."""
    scores: dict[str, list[Score]]
    """By policy, one for each transcript."""

    @property
    def totals(self) -> dict[str, Score]:
        return {name: sum(scores, Score()) for name, scores in self.scores.items()}

    def to_json(self) -> Json:
        policies = {
            name: {
                **self._figures(total),
                "transcripts": [
                    {"name": transcript, **self._figures(score)}
                    for transcript, score in zip(self.transcripts, self.scores[name], strict=True)
                ],
            }
            for name, total in self.totals.items()
        }
        return {
            "settings": {**self.settings.to_json(), "priced_as": self.priced_as},
            "left_out": [{"name": name, "reason": reason} for name, reason in self.left_out],
            "policies": policies,
        }

    def _figures(self, score: Score) -> Json:
        figures = {field.name: getattr(score, field.name) for field in fields(score)}
        for name in ("needed", "missed", "missed_at_best"):
            figures[name] = {kind: figures[name][kind] for kind in KINDS}
        money = round(score.money, 4) if self.priced_as else None
        return {**figures, "billed": round(score.billed), "money": money}

    def table(self) -> list[list[str]]:
        """The headings, then a row for each policy."""
        headings = ["Policy", "Lines missed %", "Names missed %", "Prompts lost %", "Bill"]
        rows = [[*headings, "Cuts", "Rescues", "Summaries", "Bad requests"]]
        for name, score in self.totals.items():
            share = f" ({score.judged_on_rescue / max(1, score.judged):.0%})"
            missed = (missed_range(score, kind) for kind in KINDS)
            rescues = f"{score.rescues:,}{share if score.rescues else ''}"
            counts = (f"{score.cuts:,}", rescues, f"{score.summaries:,}", bad_requests(score))
            rows.append([name, *missed, self.bill(score), *counts])
        return rows

    def bill(self, score: Score) -> str:
        return f"${score.money:,.2f}" if self.priced_as else f"{score.billed / 1e6:,.2f}M"

    def notes(self) -> list[str]:
        """What a reader needs to know so as not to misread the table."""
        settings, totals = self.settings, self.totals
        any_one = next(iter(totals.values()))
        counted = (
            f"{settings.tokenizer} counts" if settings.tokenizer != "estimate" else "estimates"
        )
        unit = f"at {self.priced_as}'s list price" if self.priced_as else "in plain input tokens"
        notes = [
            f"Transcripts: {len(self.transcripts):,}. Requests: {any_one.requests:,}, of which "
            f"{any_one.judged:,} had outgrown the limit of {settings.limit:,} tokens. Those needed "
            f"{any_one.needed['lines']:,} lines and {any_one.needed['names']:,} names.",
            f"Sizes are {counted}. The bill is {unit}, with prompt caching, summaries included.",
        ]
        if not any_one.judged:
            notes.append("Everything fitted, so nothing could be missed. Try a smaller --window.")
        if settings.summarizer is None and any(score.summaries for score in totals.values()):
            notes.append(
                "No summariser ran. A range goes from summaries that keep all they were shown "
                "to summaries that keep nothing."
            )
        if any(score.rescues for score in totals.values()):
            notes.append(
                "A rescue is a cut that the gate gave to fold. In brackets: the share of the "
                "outgrown requests that rested on one, and so are not that policy's own work."
            )
        notes += (f"{n} first failed with {s.first_error}" for n, s in totals.items() if s.failed)
        return notes + [f"Left out {name}: {reason}." for name, reason in self.left_out]


def compare(
    recordings: Sequence[Recording],
    contestants: Sequence[Contestant],
    settings: Settings,
    priced_as: str | None = None,
    on_progress: Callable[[int, int], object] = lambda done, total: None,
) -> Comparison:
    priced_as = priced_as or _priced_model(recordings)
    price = in_dollars(priced_as) if priced_as else None
    reasons = [_unusable(recording, settings) for recording in recordings]
    usable = [recording for recording, why in zip(recordings, reasons, strict=True) if not why]
    total = len(contestants) * sum(len(reply_positions(each.messages)) for each in usable)
    done = iter(range(1, total + 1))
    scores: dict[str, list[Score]] = {contestant.name: [] for contestant in contestants}
    for recording in usable:
        for contestant in contestants:
            with closing(contestant.start(recording.tools, settings)) as run:
                score = replay(
                    recording, run, settings, price, lambda: on_progress(next(done), total)
                )
            scores[contestant.name].append(score)
    left_out = [(each.name, why) for each, why in zip(recordings, reasons, strict=True) if why]
    return Comparison(settings, priced_as, [each.name for each in usable], left_out, scores)


def _priced_model(recordings: Sequence[Recording]) -> str | None:
    """The model that all of them name, if its price is at hand."""
    model, *others = {recording.model for recording in recordings}
    if model and not others:
        with suppress(SettingsError):
            in_dollars(model)
            return model
    return None


def _unusable(recording: Recording, settings: Settings) -> str:
    if recording.fixed > MAX_FIXED_SHARE * settings.limit:
        return (
            f"its system text and tools take {recording.fixed:,} of {settings.limit:,} tokens, "
            "which leaves no room"
        )
    return "" if reply_positions(recording.messages) else "it holds no reply to replay"


def missed_shares(score: Score, kind: str) -> tuple[float, float]:
    """In per cent: at best, and going by the requests alone."""
    needed = max(1, score.needed[kind])
    return 100 * score.missed_at_best[kind] / needed, 100 * score.missed[kind] / needed


def missed_range(score: Score, kind: str) -> str:
    if not score.needed[kind]:
        return "-"
    return "–".join(dict.fromkeys(f"{share:.1f}" for share in missed_shares(score, kind)))


def bad_requests(score: Score) -> str:
    counts = {"invalid": score.invalid, "too large": score.too_large, "failed": score.failed}
    return ", ".join(f"{count:,} {fault}" for fault, count in counts.items() if count) or "0"
