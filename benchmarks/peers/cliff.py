"""CliffCompaction's engine, as its proxy calls it. It uses no model."""

from cliffcompaction.config import Config
from cliffcompaction.dialects.openai_chat import DIALECT
from cliffcompaction.engine import Engine

from peers.peer import Peer


class Cliff(Peer):
    def set_up(self):
        # Its README advises a threshold of about half the window.
        self.engine = Engine(Config(threshold_tokens=self.window // 2))

    def request(self, history):
        body = {"messages": history, "tools": self.tools} if self.tools else {"messages": history}
        with self.charged():
            step = self.engine.prepare(body, DIALECT)
        while self.count(step.substituted) > self.limit:
            with self.charged():
                if not self.engine.reactive(step):
                    break
        return step.substituted
