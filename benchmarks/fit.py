"""Fit the weights with which `fold` predicts need: python -m benchmarks.fit FILE...

At many points of each transcript it lists the chunks that a cut would choose among, and counts
what the agent's later calls took from each. A Poisson regression of those counts on the product's
own features gives `policies/fold/weights.py`.
"""

import argparse
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate
from math import exp
from pathlib import Path

import numpy as np

from backfold import transcripts
from backfold.core.history import read_history
from backfold.core.messages import step_start
from backfold.core.needs import needs, readable
from backfold.core.tokens import estimate
from backfold.policies.fold import weights
from backfold.policies.fold.chunks import Shown
from backfold.policies.fold.index import sightings
from backfold.policies.fold.need import Need
from backfold.policies.fold.record import Record
from backfold.policies.fold.working_set import WorkingSet, candidates
from backfold.wire import wire_format

FIRST_CUT, CUT_EVERY, TAIL, ROOM = 12_000, 9_000, 2_500, 16_000
HALF_WAY = 25_000
"""A need this many tokens after the cut counts for 1/e, as another cut may come first."""
NAME_WORTH = 0.5
RIDGE = 3.0
MOST_CUTS = 25
"""A transcript with more counts as if it had this many, so that no one of them rules the fit."""


@dataclass
class Samples:
    features: list = field(default_factory=list)
    exposure: list = field(default_factory=list)
    counts: list = field(default_factory=list)

    def add(self, features, exposure, count):
        self.features.append(features)
        self.exposure.append(exposure)
        self.counts.append(count)

    def arrays(self, share):
        rows = np.array(self.features, dtype=np.float32)
        return rows, share * np.array(self.exposure), share * np.array(self.counts)


def samples(path):
    """Arrays for the chunk model and for the name model, or `None` for a short transcript."""
    transcript = transcripts.load(path)
    wire = wire_format(transcript.format)
    history = read_history(wire.open(transcript.body).items, wire.read)
    at = [0, *accumulate(sum(estimate(p.text[:200_000]) for p in m.parts) for m in history)]
    wanted = _with_last_sighting(history)
    record, chunks, names, cuts = Record({}), Samples(), Samples(), 0
    for tokens in range(FIRST_CUT, at[-1] - TAIL, CUT_EVERY):
        cut = step_start(history, min(bisect_left(at, tokens), len(history) - 1))
        if cut <= record.length:
            continue
        start, cuts = bisect_left(at, at[cut] - TAIL), cuts + 1
        record.catch_up(history, cut)
        worth = {"line": Counter(), "name": Counter()}
        for index, last, need in wanted:
            if last < start and cut <= index and at[index] - at[cut] < 3 * HALF_WAY:
                worth[need.kind][need.text] += exp((at[cut] - at[index]) / HALF_WAY)
        _sample_cut(record, start, worth, chunks, names)
    share = min(1, MOST_CUTS / max(1, cuts))
    return (chunks.arrays(share), names.arrays(share)) if names.counts else None


def _sample_cut(record, start, worth, chunks, names):
    need = Need(record)
    found = candidates(record, need, start, 2 * ROOM)
    counts = _shared_out(worth["line"], [candidate.chunk.text for candidate in found])
    holders = Counter(name for c in found for name in worth["name"].keys() & c.chunk.names)
    sources = {c.source: need.source_features(c.source) for c in found}
    for candidate, count in zip(found, counts, strict=True):
        chunk = candidate.chunk
        count += NAME_WORTH * sum(
            worth["name"][n] / holders[n] for n in holders.keys() & chunk.names
        )
        chunks.add(
            sources[candidate.source] + need.chunk_features(candidate.source, chunk),
            chunk.tokens,
            count,
        )
    shown = Shown(set(), set())
    WorkingSet(record, shown).fill(found, ROOM // 2)
    for name, seen in sightings(found, shown.names, 3_000).items():
        names.add(need.name_features(name, seen.mass, seen.places), 1, worth["name"][name])


def _shared_out(lines, texts):
    """Each line's worth, split among the texts that hold it: one copy is enough."""
    whole, stops = "\0".join(texts), list(accumulate(len(text) + 1 for text in texts))
    counts = [0.0] * len(texts)
    for line, worth in lines.items():
        holders, at = [], 0
        while (at := whole.find(line, at)) >= 0:
            holders.append(bisect_right(stops, at))
            at = stops[holders[-1]]
        for holder in holders:
            counts[holder] += worth / len(holders)
    return counts


def _with_last_sighting(history):
    texts = [readable(message) for message in history]
    whole, starts = "\n".join(texts), [0, *accumulate(len(text) + 1 for text in texts)]
    return [
        (index, bisect_right(starts, whole.rfind(need.text, 0, starts[index])) - 1, need)
        for index, found in needs(history).items()
        for need in found
    ]


def poisson(parts):
    """Newton's method, with a ridge on all weights but the first."""
    rows, exposure, counts = (np.concatenate(column) for column in zip(*parts, strict=True))
    rows = rows.astype(float)
    fitted = np.zeros(rows.shape[1])
    fitted[0] = np.log(counts.sum() / exposure.sum())
    ridge = np.diag([0] + [RIDGE] * (len(fitted) - 1))
    for _ in range(30):
        expected = exposure * np.exp(rows @ fitted)
        slope = rows.T @ (counts - expected) - ridge @ fitted
        step = np.linalg.solve((rows.T * expected) @ rows + ridge, slope)
        fitted += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-3:
            break
    return [round(float(weight), 2) for weight in fitted]


def fit(sampled):
    """Set the weights in this process. Names are weighed by chunk rates, so run it twice."""
    chunk_parts, name_parts = zip(*filter(None, sampled), strict=True)
    fitted = iter(poisson(chunk_parts) + poisson(name_parts))
    for table in (weights.SOURCE, weights.CHUNK, weights.NAME):
        table.update({name: next(fitted) for name in table})


def write():
    lines = ['"""Written by `benchmarks/fit.py`. `need.py` defines the features, in this order."""']
    for name in ("SOURCE", "CHUNK", "NAME"):
        rows = [f'    "{key}": {value},' for key, value in getattr(weights, name).items()]
        lines += ["", f"{name} = {{", *rows, "}"]
    Path(weights.__file__).write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    files = parser.parse_args().files
    for _ in range(2):
        fit([samples(file) for file in files])
    write()
