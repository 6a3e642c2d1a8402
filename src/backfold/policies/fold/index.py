"""The index: names that the request would otherwise no longer hold, and where each was seen."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass

from backfold.core.quoting import one_line
from backfold.core.tokens import estimate
from backfold.policies.fold.need import Need
from backfold.policies.fold.sources import Source
from backfold.policies.fold.working_set import Candidate

WEIGHED_PER_TOKEN = 2
"""How many names are weighed for each token that the index may take."""
LEAST_NAMES = 4
"""An address costs as much as three names, so a place with fewer is not named."""
ELSEWHERE = "- elsewhere:"


@dataclass(slots=True)
class Sighting:
    source: Source
    """The likeliest to be needed of those that hold the name."""
    mass: float = 0
    places: int = 0


def sightings(best_first: list[Candidate], shown: Set[str], most: int) -> dict[str, Sighting]:
    seen: dict[str, Sighting] = {}
    for candidate in best_first:
        for name in candidate.chunk.names:
            if (sighting := seen.get(name)) is None:
                if name in shown or len(seen) == most:
                    continue
                sighting = seen[name] = Sighting(candidate.source)
            sighting.mass += candidate.rate
            sighting.places += 1
    return seen


def index(best_first: list[Candidate], need: Need, shown: Set[str], tokens: int) -> str:
    seen = sightings(best_first, shown, tokens * WEIGHED_PER_TOKEN)
    worth = {
        name: need.of_name(name, s.mass, s.places) / (len(name) + 8) for name, s in seen.items()
    }
    places: defaultdict[str, list[str]] = defaultdict(list)
    tokens -= estimate(ELSEWHERE)
    for name in sorted(worth, key=worth.__getitem__, reverse=True):
        source = seen[name].source
        place = source.files[0].name if len(source.files) == 1 else source.address
        tokens -= estimate(f" {name}")
        tokens -= estimate(_lead(place)) if len(places[place]) + 1 == LEAST_NAMES else 0
        if tokens < 0:
            break
        places[place].append(name)
    lines = [[_lead(p), *names] for p, names in places.items() if len(names) >= LEAST_NAMES]
    strays = [name for names in places.values() if len(names) < LEAST_NAMES for name in names]
    return "\n".join(map(" ".join, [*lines, [ELSEWHERE, *strays]] if strays else lines))


def _lead(place: str) -> str:
    return f"- {one_line(place, 60)}:"
