import random
from dataclasses import dataclass

from backfold.core.messages import Call
from backfold.core.policy import Plan
from backfold.core.rows import note


@dataclass(frozen=True)
class Careless:
    """Cuts anywhere before a reply's item, and edits or strips whatever it keeps at random."""

    seed: int
    name = "careless"
    needs_summarizer = False

    def plan(self, situation):
        rng, rows = random.Random(self.seed), situation.rows[-14:]
        starts = [n for n, row in enumerate(rows[:-4]) if n and not rows[n - 1].message.calls]
        start = rng.choice([n for n in starts if not rows[n].message.results])
        kept = []
        for row in rows[start:]:
            edits = {
                number: '{"command":"cut"}' if isinstance(part, Call) else "[cleared]"
                for number, part in enumerate(row.message.parts)
                if rng.random() < 0.5
            }
            row = row.edited(edits, "at random") if edits else row
            kept.append(row.without_reasoning() if rng.random() < 0.5 else row)
        return Plan(rows=[note("A summary.", "summary"), *kept], reason="always")
