"""How likely is the agent to need a piece of text again? Log-linear models of a few features.

`benchmarks/fit.py` fits the weights on recorded transcripts, from these same functions.
"""

from collections.abc import Iterable
from itertools import repeat
from math import exp, log1p
from operator import mul

from backfold.policies.fold import weights
from backfold.policies.fold.chunks import Chunk
from backfold.policies.fold.record import Record
from backfold.policies.fold.sources import Source


class Need:
    """The features, as they stand at one cut. Their order is that of `weights`."""

    def __init__(self, record: Record) -> None:
        self._record, self._usage = record, record.usage
        self._hot = frozenset[str]().union(*record.usage.lately)
        self._hottest = frozenset[str]().union(*list(record.usage.lately)[-3:])
        self._turn = record.user_texts[-1].index if record.user_texts else 0

    def source_features(self, source: Source) -> tuple[float, ...]:
        now, origin = self._record.step, source.origin
        file = max(source.files, key=lambda file: file.touched_step, default=None)
        edits = file.edits.total() if file else 0
        return (
            1,
            log1p(now - source.step),
            log1p(self._record.chars - source.chars_before) - 10,
            source.index >= self._turn,
            log1p(len(source.text)) - 7,
            origin == "written",
            origin == "attempt",
            origin == "call",
            origin == "search",
            origin == "output",
            origin == "said",
            origin == "told",
            log1p(now - file.touched_step) if file else 0,
            log1p(file.touches) if file else 0,
            edits > 0,
            log1p(now - file.edited_step) if file and edits else 0,
            bool(file and file.name.partition(".")[0] in self._hot),
            bool(file and file.name.endswith((".md", ".txt", ".rst"))),
            0 if file else log1p(now - source.step),
            bool(file and file.altered > source.number),
        )

    def chunk_features(self, chunk: Chunk) -> tuple[float, ...]:
        names, lines, usage = chunk.names, chunk.lines, self._usage
        some_names, some_lines = len(names) + 2, len(lines) + 1
        return (
            log1p(100 * len(lines) / (chunk.tokens + 10)),
            log1p(100 * len(names) / (chunk.tokens + 10)),
            len(names & self._hottest) / some_names,
            len(names & self._hot) / some_names,
            len(usage.names.keys() & names) / some_names,
            len(lines & usage.lines) / some_lines,
            len(lines & usage.repeated_lines) / some_lines,
            chunk.beside_edit,
            chunk.start == 0,
            chunk.line == 1,
            log1p(chunk.tokens),
        )

    def name_features(self, name: str, mass: float, places: int) -> tuple[float, ...]:
        used = self._usage.names.get(name)
        return (
            1,
            log1p(mass * 1e4),
            log1p(places),
            used is not None,
            0 if used is None else log1p(self._record.step - used),
            log1p(self._usage.name_counts.get(name, 0)),
            log1p(len(name)),
            name[0].isdigit(),
            "-" in name,
        )

    def of_source(self, source: Source) -> float:
        """Uses to come for each token of a typical chunk."""
        return _rate(weights.SOURCE.values(), self.source_features(source))

    def of_chunk(self, chunk: Chunk) -> float:
        """By how much this chunk's rate differs from its source's."""
        return _rate(weights.CHUNK.values(), self.chunk_features(chunk))

    def of_name(self, name: str, mass: float, places: int) -> float:
        return _rate(weights.NAME.values(), self.name_features(name, mass, places))


def _rate(fitted: Iterable[float], features: tuple[float, ...]) -> float:
    return exp(sum(map(mul, fitted, features)))
