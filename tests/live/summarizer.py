"""`python -m tests.live.summarizer`: a real llama-server as the endpoint summariser.

It checks the plumbing in both formats. The model is far too small for its prose to be judged.
"""

from dataclasses import dataclass

from backfold import Compactor, Endpoint
from backfold.core.policy import Plan, SummaryRequest
from backfold.core.rows import note
from tests.live.llama import llama_server
from tests.store.talk import assert_sound, body, step

SERVER_WINDOW = 2_048
AGENT_WINDOW = 3_000
TASK = "The server must listen on port 8443. Find out why it does not start."


@dataclass(frozen=True)
class OneSentence:
    """Asks so little that this model stops of its own accord, unless `max_output` stops it."""

    max_output: int
    name = "one-sentence"
    needs_summarizer = True

    def plan(self, situation):
        summary = yield SummaryRequest(
            before="Summarise this log in one short sentence.\n\n",
            transcript=f"User: {TASK}\nTool: the port is already in use.",
            max_output=self.max_output,
        )
        return Plan(reason="asked for", rows=[note(summary, "summary")])


def cut(endpoint, policy):
    steps = [message for number in range(12) for message in step("logs", number)]
    with Compactor(AGENT_WINDOW, policy=policy, summarizer=endpoint) as compactor:
        prepared = compactor.prepare(body([{"role": "user", "content": TASK}, *steps]))
        assert_sound(prepared, compactor)
        return prepared


def main():
    with llama_server(SERVER_WINDOW, arguments=["--temp", "0"]) as url:
        for format in ("chat", "anthropic"):
            endpoint = Endpoint(url, "smol", format=format)
            whole = cut(endpoint, OneSentence(400))
            assert whole.step.checkpoint.policy == OneSentence.name, whole.explain()
            print(f"{format}: committed {whole.request['messages'][0]['content']!r}")
            short = cut(endpoint, OneSentence(4))
            assert "cut off" in short.objection and short.step.checkpoint.policy == "fold"
            print(f"{format}: {short.objection}")


if __name__ == "__main__":
    main()
