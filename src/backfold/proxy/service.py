"""What all the exchanges of one proxy or transport share."""

import logging
import os
import traceback
from dataclasses import dataclass
from pathlib import Path

from backfold.compactor import LOCAL_OWNER, Compactor
from backfold.core.archive import address
from backfold.core.errors import BackfoldError
from backfold.core.policy import Policy
from backfold.core.quoting import one_line
from backfold.core.tokens import Counter, weigh
from backfold.engine.prepared import Prepared
from backfold.proxy.hidden import Unclaimed
from backfold.proxy.windows import Windows
from backfold.store import open_archive
from backfold.summarizers import Summarizer, SummarizerLike, as_summarizer
from backfold.wire import FORMATS

log = logging.getLogger("backfold")


@dataclass(slots=True)
class Tally:
    requests: int = 0
    cuts: int = 0
    recalls: int = 0
    recoveries: int = 0
    faults: int = 0
    tokens_received: int = 0
    """Estimated input tokens of the requests as the clients sent them."""
    tokens_sent: int = 0
    """The same for all that went to the model, hidden rounds included."""


class Service:
    """Takes the settings of `Compactor`, for all formats at once.

    recall: whether to offer the model the recall tool, and answer its calls.
    shadow: change nothing and store nothing, only count.
    """

    def __init__(
        self,
        window: int | None = None,
        *,
        reserve: int | None = None,
        budget: int | None = None,
        policy: str | Policy = "fold",
        store: str | os.PathLike[str] | None = None,
        summarizer: SummarizerLike | Summarizer | None = None,
        counter: Counter | None = None,
        owner: str = LOCAL_OWNER,
        recall: bool = True,
        shadow: bool = False,
    ) -> None:
        self.owner, self.recall, self.shadow = owner, recall, shadow
        self.archive = open_archive(None if shadow else store)
        shared = None if summarizer is None else as_summarizer(summarizer)
        self.compactors = {
            format: Compactor(
                window,
                reserve=reserve,
                budget=budget,
                policy=policy,
                format=format,
                store=self.archive,
                summarizer=shared,
                counter=counter,
            )
            for format in FORMATS
        }
        self.windows = Windows(window)
        self.unclaimed = Unclaimed()
        self.tally = Tally()

    def close(self) -> None:
        for compactor in self.compactors.values():
            compactor.close()
        self.archive.close()

    def count_request(self, prepared: Prepared) -> None:
        self.tally.requests += 1
        whole = prepared.tokens
        if prepared.changed and prepared.step is not None:
            frame, meter = prepared.step.before.frame, prepared.step.before.meter
            weights = (m.tokens or weigh(m, meter.count) for m in prepared.step.before.history)
            whole = meter.measure(frame.weight + sum(weights))[0]
        self.tally.tokens_received += whole

    def count_cut(self, prepared: Prepared) -> None:
        """One line for a step that cut, with none of the conversation's text."""
        if prepared.compacted and (step := prepared.step) and (cut := step.checkpoint):
            self.tally.cuts += 1
            log.info(
                f"{'Would cut' if self.shadow else 'Cut'} {address(step.before.history[-1])} "
                f"({step.source.model[:100]!r}, {cut.length:,} messages) from "
                f"{cut.tokens_before:,} to {prepared.tokens:,} tokens by {cut.policy}: "
                f"{'; '.join(filter(None, (cut.reason, cut.objection)))}."
            )

    def count_fault(self, error: Exception, outcome: str) -> None:
        """Any error but ours might quote the conversation, so only its type and place are told."""
        self.tally.faults += 1
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}."
        log.error(
            f"{outcome}: {one_line(str(error), 500) if isinstance(error, BackfoldError) else cause}"
        )
