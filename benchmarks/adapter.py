"""A step through Backfold's LangChain middleware, beside LangChain's own summarisation middleware.

    python benchmarks/adapter.py [TRANSCRIPT...]

Both are called through their hooks before each reply of a transcript, taking turns, with a model
that answers at once. LangChain's runs as its documentation shows, on the messages that it has
kept. Backfold's is given the whole history, as in an agent.
"""

import json
import statistics
import sys
import time

import environment

environment.enter()

from langchain.agents.middleware import (  # noqa: E402
    ModelRequest,
    ModelResponse,
    SummarizationMiddleware,
)
from langchain_core.language_models import FakeListChatModel  # noqa: E402
from langchain_core.messages import AIMessage, SystemMessage, convert_to_messages  # noqa: E402

from backfold.adapters.langchain import Backfold  # noqa: E402

WINDOW = 128_000
LONGEST = 5


def replay(chat):
    """The milliseconds of each step, for Backfold and for LangChain."""
    messages = convert_to_messages([{**m, "content": m["content"] or ""} for m in chat])
    system = messages.pop(0) if isinstance(messages[0], SystemMessage) else None
    model = FakeListChatModel(responses=["Summary. " * 300], profile={"max_input_tokens": WINDOW})
    ours, theirs = Backfold(), SummarizationMiddleware(model, trigger=("fraction", 0.8))
    our_times, their_times, live = [], [], []
    for count, message in enumerate(messages):
        if count and isinstance(message, AIMessage):
            request = ModelRequest(model=model, messages=messages[:count], system_message=system)
            handler = _Model(message)
            start = time.process_time()
            ours.wrap_model_call(request, handler)
            middle = time.process_time()
            update = theirs.before_model({"messages": live}, None)
            their_times.append(1e3 * (time.process_time() - middle))
            our_times.append(1e3 * (middle - start - handler.seconds))
            live = update["messages"][1:] if update else live
        live.append(message)
    return our_times, their_times


class _Model:
    """Gives the transcript's reply, with a usage. Its own time is not counted."""

    def __init__(self, reply):
        self.reply = reply

    def __call__(self, request):
        start = time.process_time()
        shown = [request.system_message, *request.messages]
        chars = sum(len(m.text) + len(json.dumps(getattr(m, "tool_calls", ""))) for m in shown if m)
        usage = {"input_tokens": int(chars / 3.6), "output_tokens": 0, "total_tokens": 0}
        response = ModelResponse([self.reply.model_copy(update={"usage_metadata": usage})])
        self.seconds = time.process_time() - start
        return response


def row(name, ours, theirs):
    medians = statistics.median(ours), statistics.median(theirs)
    values = (*medians, medians[0] / medians[1], statistics.mean(ours), statistics.mean(theirs))
    return f"| {name} | {len(ours):,} | " + " | ".join(f"{value:.2f}" for value in values) + " |"


def main():
    results = {
        path.name.removesuffix(".json.gz"): replay(environment.load(path)["messages"])
        for path in environment.corpus(*sys.argv[1:])
    }
    print("| ms a step | Steps | Backfold median | LangChain | Ratio | Backfold mean | LangChain |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in sorted(results, key=lambda name: -len(results[name][0]))[:LONGEST]:
        print(row(name, *results[name]))
    pooled = [[ms for times in results.values() for ms in times[side]] for side in (0, 1)]
    print(row(f"All {len(results)} transcripts", *pooled))


if __name__ == "__main__":
    main()
