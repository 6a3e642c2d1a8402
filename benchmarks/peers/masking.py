"""The simple baseline: blank out old tool results, in batches so that the cache survives."""

from backfold.evaluation.chat_form import CHAT

MASK = "[Old result removed.]"
SPARED_RESULTS = 10
LOW_WATER = 0.7


class BatchedMasking:
    """Past the limit, masks all but the newest results.

    Where that frees too little, the oldest steps after the first prompt go as well. Otherwise a
    long session would outgrow the window and be credited with what no provider would accept.
    """

    def __init__(self, limit, count):
        self.limit, self.count, self.view, self.seen = limit, count, [], 0

    def __call__(self, history):
        view = self.view
        view += history[self.seen :]
        self.seen = len(history)
        if self.count(view) > self.limit:
            results = [at for at, message in enumerate(view) if message["role"] == "tool"]
            for at in results[:-SPARED_RESULTS]:
                view[at] = {**view[at], "content": MASK}
            self._drop_oldest(self.count(view) - LOW_WATER * self.limit)
        return list(view)

    def _drop_oldest(self, excess):
        view, tools = self.view, self.count([])
        first = stop = len(CHAT.open({"messages": view}).leading) + 1
        for at in range(first + 1, len(view)):
            if excess > 0 and view[at]["role"] != "tool":
                excess -= self.count(view[stop:at]) - tools
                stop = at
        del view[first:stop]
