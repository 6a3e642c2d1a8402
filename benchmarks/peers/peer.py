"""What the peers' drivers share: the arguments of an outside compactor, and a stopwatch."""

import logging
import time
from contextlib import contextmanager

# OpenHands turns logging on for everyone, and a line for each step would slow the others.
logging.disable(logging.WARNING)


class Peer:
    """One conversation. `seconds` is CPU time inside the peer's package alone.

    Converting messages, counting for the provider and summarising are not charged to it.
    """

    def __init__(self, window, reserve, tools, count, summarize):
        self.window, self.reserve, self.limit, self.tools = window, reserve, window - reserve, tools
        self.count, self.summarize = count, summarize
        self.seconds, self._seen = 0.0, 0
        self.set_up()

    def __call__(self, history):
        for position in range(self._seen, len(history)):
            self.add(position, history[position])
        self._seen = len(history)
        return self.request(history)

    def set_up(self):
        """Build the peer's objects."""

    def add(self, position, message):
        """Hand a new message to a peer that keeps the history itself."""

    @contextmanager
    def charged(self, sign=1):
        start = time.process_time()
        try:
            yield
        finally:
            self.seconds += sign * (time.process_time() - start)

    def refunded(self):
        """For our own work in a callback, inside `charged`."""
        return self.charged(-1)
