"""How likely is the agent to need a piece of text again? Log-linear models of a few features.

`benchmarks/fit.py` fits the weights on recorded transcripts, from these same functions.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import chain
from math import exp, log1p, sqrt
from operator import mul

from backfold.policies.fold import weights
from backfold.policies.fold.chunks import Chunk, names_in
from backfold.policies.fold.record import Record
from backfold.policies.fold.sources import Source

COOLING_STEPS = 15
"""A name's heat falls to 1/e in this many steps after the agent last wrote it."""
SEARCH_STEPS = 12


class Need:
    """The features as they stand at one cut, in the order of `weights`."""

    def __init__(self, record: Record, focus: str = "") -> None:
        self._record = record
        self._heat: dict[Chunk, float] = {}
        self._source_heat: dict[Source, float] = {}
        self._request = focus + "".join(said.words[:4_000] for said in record.requests[-1:])
        self._sought: dict[str, float] = {}
        self._requested = {file for file in record.files.recent if file.name in self._request}

    def survey(self, shortlist: Mapping[Source, list[Chunk]]) -> None:
        """Weigh the names in use. One that is in every chunk points to none of them."""
        record = self._record
        chunks = list(chain.from_iterable(shortlist.values()))
        spread = Counter(chain.from_iterable(chunk.names for chunk in chunks))
        heat = {
            name: exp((record.written_at[name] - record.step) / COOLING_STEPS) / sqrt(spread[name])
            for name in spread.keys() & record.written_at.keys()
        }
        self._heat = {c: log1p(sum([heat[n] for n in c.names if n in heat])) for c in chunks}
        self._source_heat = {
            source: sum(map(self._heat.__getitem__, own)) / (len(own) or 1)
            for source, own in shortlist.items()
        }
        asked = [self._request]
        asked += [
            action.use.subject[:500]
            for action in record.actions[-4 * SEARCH_STEPS :]
            if action.use.kind == "search" and action.step > record.step - SEARCH_STEPS
        ]
        self._sought = {
            n: 1 / sqrt(spread[n]) for n in spread.keys() & names_in(" ".join(asked)).keys()
        }

    def source_features(self, source: Source) -> tuple[float, ...]:
        record, origin, files = self._record, source.origin, source.files
        return (
            1,
            log1p((record.chars - source.chars_before) / 1_000),
            origin == "written",
            origin == "attempt",
            origin == "call",
            origin == "search",
            origin == "output",
            origin in ("said", "told"),
            bool(files),
            log1p(record.step - max([file.touched_step for file in files])) if files else 0,
            source.outdated,
            log1p(source.repeats),
            not self._requested.isdisjoint(files),
        )

    def chunk_features(self, source: Source, chunk: Chunk) -> tuple[float, ...]:
        names, sought = chunk.names, self._sought
        return (
            log1p(100 * len(chunk.lines) / (chunk.tokens + 10)),
            log1p(100 * len(names) / (chunk.tokens + 10)),
            self._heat[chunk],
            self._source_heat[source],
            log1p(sum([sought[name] for name in names if name in sought])),
            log1p(chunk.start / 400),
        )

    def name_features(self, name: str, mass: float, places: int) -> tuple[float, ...]:
        step = self._record.written_at.get(name)
        return (
            1,
            log1p(mass * 10_000),
            log1p(places),
            step is not None,
            0 if step is None else log1p(self._record.step - step),
            name.islower() and "-" in name and "_" not in name,
        )

    def of_source(self, source: Source) -> float:
        """Uses to come, for each token of a typical chunk."""
        return exp(sum(map(mul, weights.SOURCE.values(), self.source_features(source))))

    def of_chunk(self, source: Source, chunk: Chunk) -> float:
        """By what factor this chunk's rate differs from its source's."""
        return exp(sum(map(mul, weights.CHUNK.values(), self.chunk_features(source, chunk))))

    def of_name(self, name: str, mass: float, places: int) -> float:
        return exp(sum(map(mul, weights.NAME.values(), self.name_features(name, mass, places))))
