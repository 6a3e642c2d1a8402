"""Logs that are more than a list: trees of records, and lists that the agent rewrites."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field

from backfold.core.messages import Json
from backfold.transcripts.recorder import Recorder, Shown, summary


def ancestry(leaf: int | None, parent: Callable[[int], int | None]) -> list[int]:
    """The records from a root down to `leaf`. A cycle ends the walk."""
    line: dict[int, None] = {}
    while leaf is not None and leaf not in line:
        line[leaf] = None
        leaf = parent(leaf)
    return list(reversed(line))


@dataclass
class Rewritten:
    """A message list that gets replaced, turned back into a history and its cuts."""

    history: dict[Hashable, Json] = field(default_factory=dict)
    live: dict[Hashable, Json] = field(default_factory=dict)
    _cuts: dict[int, dict[Hashable, Json]] = field(default_factory=dict)
    _added: set[Hashable] = field(default_factory=set)

    def put(self, key: Hashable, message: Json) -> None:
        self.live[key] = message
        if key not in self._added:
            self.history[key] = message

    def replace(self, messages: Mapping[Hashable, Json]) -> None:
        """If messages went, new ones that stand before the last survivor are summaries."""
        keys = list(messages)
        if not self.live.keys() <= messages.keys():
            known = [number for number, key in enumerate(keys) if key in self.history]
            view = {key: messages[key] for key in keys[: known[-1] + 1 if known else None]}
            self._added.update(key for key in view if key not in self.history)
            self._cuts[len(self.history)] = view
        self.live = {}
        for key in keys:
            self.put(key, messages[key])

    def play(self, log: Recorder, add: Callable[[Hashable, Json], None], reason: str) -> None:
        for count, (key, message) in enumerate(self.history.items(), 1):
            add(key, message)
            if count in self._cuts:
                view: list[Shown] = []
                for shown, kept in self._cuts[count].items():
                    added = shown in self._added
                    view += [summary(kept.get("content"))] if added else log.positions([shown])
                log.cut(dict.fromkeys(view), reason)
