"""A conversation that goes on through a compactor, with every request checked on the way."""

import re

from backfold import Compactor
from backfold.wire import FORMATS
from tests.policies.conversations import chat, output, step
from tests.support.formats import ITEMS, convert
from tests.support.validators import problems, size, texts

WINDOW, RESERVE = 16_000, 1_000
ADDRESS = r"\bm[0-9a-f]{12}(?:\.\d+)?"


class Talk:
    def __init__(self, format="chat", cuts=1, window=WINDOW, recall=False, **settings):
        self.format, self.cuts, self.window, self.recall = format, cuts, window, recall
        self.compactor = Compactor(window, reserve=RESERVE, format=format, **settings)
        self.messages, self.options, self.prepared = [], None, None
        self.editing = None
        """A file that the agent keeps coming back to."""

    @property
    def body(self):
        body = convert(chat(self.messages), self.format)
        tool = self.compactor.recall_tool
        return FORMATS[self.format].with_tool(body, tool) if self.recall else body

    def add(self, *pieces):
        for piece in pieces:
            self.messages += piece if isinstance(piece, list) else [piece]
        return self

    def send(self):
        self.prepared = self.compactor.prepare(self.body, self.options)
        request = self.prepared.request
        assert problems(request, self.format) == []
        assert size(request, self.format) <= self.window - RESERVE
        return self.prepared

    def work(self):
        """Unrelated steps, until all that was added so far has been cut `self.cuts` times."""
        for _ in range(self.cuts):
            self._fill(), self._fill()
            while not self.send().compacted:
                self._fill()
        return self

    def _fill(self):
        label = f"part{len(self.messages)}"
        if self.editing:
            self.add(step("edit", "Updated.", path=self.editing, insert_text=f"# {label}"))
        self.add(step("grep", output(label, 150), pattern=label))

    @property
    def items(self):
        return self.prepared.request[ITEMS[self.format]]

    @property
    def shown(self):
        return "\n".join(texts(self.prepared.request, self.format))

    @property
    def fold(self):
        return next(t for t in texts(self.prepared.request, self.format) if t.startswith("# Earl"))

    @property
    def unquoted(self):
        """The fold without what stands in fences."""
        return re.sub(r"(?ms)^(`{3,})[^\n]*\n.*?^\1$", "", self.fold)

    def section(self, title):
        """The text under the heading that starts with `title`; empty if there is none."""
        found = re.search(rf"(?m)^(#+) {re.escape(title)}.*", self.fold)
        rest = self.fold[found.end() :] if found else ""
        return re.split(rf"(?m)^#{{1,{len(found[1])}}} ", rest)[0] if found else ""
