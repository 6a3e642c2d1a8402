"""A comparison as one self-contained page: misses plotted against the bill."""

from dataclasses import dataclass
from math import floor, log10

from jinja2 import Environment, PackageLoader, StrictUndefined

from backfold.evaluation.comparison import Comparison, missed_range, missed_shares
from backfold.evaluation.replay import KINDS

WIDTH, HEIGHT, LABEL_HEIGHT, LABEL_REACH = 600, 320, 15, 90


@dataclass(slots=True)
class _Point:
    name: str
    x: float
    best: float
    worst: float
    caption: str
    label: float = 0.0
    """The height of its name, moved clear of its neighbours'."""


def page(comparison: Comparison) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    totals, priced = comparison.totals, comparison.priced_as
    bills = {name: s.money if priced else s.billed / 1e6 for name, s in totals.items()}
    across = _ticks(0.95 * min(bills.values()), max(bills.values()))
    plots = []
    for kind in KINDS:
        shares = {name: missed_shares(score, kind) for name, score in totals.items()}
        up = _ticks(0, max(worst for _, worst in shares.values()))
        points = [
            _Point(
                name,
                WIDTH * (bills[name] - across[0]) / (across[-1] - across[0]),
                HEIGHT * (1 - shares[name][0] / up[-1]),
                HEIGHT * (1 - shares[name][1] / up[-1]),
                f"{missed_range(score, kind)}% missed for {comparison.bill(score)}",
            )
            for name, score in totals.items()
        ]
        plots.append({"kind": kind, "up": up, "points": _labelled(points)})
    return templates.get_template("page.html").render(
        comparison=comparison, plots=plots, across=across, width=WIDTH, height=HEIGHT
    )


def _ticks(least: float, most: float) -> list[float]:
    """Round, even steps from `least` or below to just past `most`."""
    rough = (most - least or 1) / 6
    magnitude = 10.0 ** floor(log10(rough))
    step = next(n * magnitude for n in (1, 2, 5, 10) if n * magnitude >= rough)
    return [n * step for n in range(floor(least / step), floor(most / step) + 2)]


def _labelled(points: list[_Point]) -> list[_Point]:
    placed: list[_Point] = []
    for point in sorted(points, key=lambda point: -point.worst):
        near = (other.label for other in placed if abs(other.x - point.x) < LABEL_REACH)
        point.label = min([point.worst, *(label - LABEL_HEIGHT for label in near)])
        placed.append(point)
    return placed
