"""A step's time beside the peers': each replays the same session against the same provider."""

import gc
from statistics import median, quantiles

from peers.cliff import Cliff
from peers.langchain_family import LangChain
from peers.openhands_sdk import OpenHands
from peers.peer import Peer
from workloads import against_peers, repeated

from backfold import Compactor, Session
from backfold.evaluation.provider import Provider, counter_named
from backfold.evaluation.replay import reply_positions
from backfold.evaluation.summaries import Summaries

WINDOW, RESERVE = 128_000, 4_000


class Backfold(Peer):
    def set_up(self):
        self.compactor = Compactor(self.window, reserve=self.reserve)

    def request(self, history):
        body = {"messages": history, "tools": self.tools} if self.tools else {"messages": history}
        with self.charged():
            prepared = self.compactor.prepare(body)
        response = {"usage": {"prompt_tokens": self.count(prepared.request["messages"])}}
        with self.charged():
            self.compactor.observe(prepared, response)
        return prepared.request["messages"]


class OwnedHistory(Peer):
    """Like LangChain, it is handed only the new messages."""

    def set_up(self):
        self.session = Session(window=self.window, reserve=self.reserve)
        self.new = []

    def add(self, position, message):
        self.new.append(message)

    def request(self, history):
        with self.charged():
            self.session.append(*self.new)
            prepared = self.session.prepare(**({"tools": self.tools} if self.tools else {}))
        self.new.clear()
        response = {"usage": {"prompt_tokens": self.count(prepared.request["messages"])}}
        with self.charged():
            self.session.observe(prepared, response)
        return prepared.request["messages"]


def step_times(kind, body):
    """Milliseconds for each step of a whole replay."""
    tools, messages, tokens = body.get("tools", []), body["messages"], counter_named("o200k_base")
    provider = Provider(tools, tokens)
    peer = kind(WINDOW, RESERVE, tools, provider.count, Summaries(None, WINDOW, tokens).of_messages)
    gc.collect()
    gc.freeze()  # Nobody pays for scanning what the imports and the others left.
    times = []
    for at in reply_positions(messages):
        peer.seconds = 0.0
        request = peer(messages[:at])
        times.append(1_000 * peer.seconds)
        provider.receive(request)
    return times


def table(bodies):
    ours, langchain, cliff, openhands = (
        [time for body in bodies for time in step_times(kind, body)]
        for kind in (Backfold, LangChain, Cliff, OpenHands)
    )
    cliff, openhands = sum(cliff), quantiles(openhands, n=100, method="inclusive")[-1]
    long = repeated(bodies[0], 10)
    ours_long, owned_long, langchain_long = (
        step_times(kind, long) for kind in (Backfold, OwnedHistory, LangChain)
    )
    last_round = slice(-len(ours_long) // 10, None)
    measures = (
        ("Median step", median(ours), "LangChain", median(langchain), 1 / 2),
        (
            "Median step, last tenth of ten times the history",
            median(ours_long[last_round]),
            "LangChain",
            median(langchain_long[last_round]),
            1 / 2,
        ),
        (
            "The same in a `Session`, with its appends",
            median(owned_long[last_round]),
            "LangChain",
            median(langchain_long[last_round]),
            1 / 2,
        ),
        ("A whole replay", sum(ours), "CliffCompaction", cliff, 1 / 4),
        ("Slowest step", max(ours), "OpenHands, p99", openhands, 1 / 2),
        ("Slowest step, ten times the history", max(ours_long), "OpenHands, p99", openhands, 1),
    )
    return against_peers(f"128k window, {len(ours):,} steps", measures)
