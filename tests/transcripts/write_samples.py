"""Has OpenHands or Deep Agents write the samples in `samples/`, with a scripted model.

Each sample has a `.sent.json` twin: the role and text of all that the model was given, for each
request. Run this where the package is installed, which for OpenHands takes Python 3.12:

    python tests/transcripts/write_samples.py openhands    # openhands-sdk
    python tests/transcripts/write_samples.py deepagents   # deepagents, langgraph-checkpoint-sqlite
"""

import gzip
import json
import os
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

os.environ.update(LANGSMITH_TRACING="false", OTEL_SDK_DISABLED="true", DO_NOT_TRACK="1")
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

SAMPLES = Path(__file__).resolve().parent / "samples"
SYSTEM = "You check the stock of a shop."
PROMPTS = ("Count the stock on shelves 0 to 7.", "Now do shelves 8 to 15.")
SUMMARIES = [f"Summary {number}: some shelves are counted." for number in range(1, 40)]


def script(rounds):
    """Each reply as its text and its calls. Some hold two calls, and shelf 13 fails."""
    for turn in range(len(PROMPTS)):
        for shelf in range(turn * rounds, (turn + 1) * rounds):
            shelves = [shelf, shelf + 100] if shelf % 3 == 2 else [shelf]
            yield f"Counting shelf {shelf}.", [(f"call_{n}", {"shelf": n}) for n in shelves]
        yield f"Turn {turn} is done.", []


def stock(shelf):
    return f"Shelf {shelf} is locked." if shelf == 13 else f"Shelf {shelf}: item_{shelf}_code x 7"


def save(name, value):
    (SAMPLES / f"{name}.gz").write_bytes(gzip.compress(json.dumps(value).encode(), mtime=0))


def openhands():
    from openhands.sdk import Action, Agent, Conversation, Message, Observation, TextContent, Tool
    from openhands.sdk.context.condenser import LLMSummarizingCondenser
    from openhands.sdk.llm import MessageToolCall
    from openhands.sdk.testing import TestLLM
    from openhands.sdk.tool import ToolDefinition, ToolExecutor, register_tool

    class CountAction(Action):
        shelf: int

    class CountObservation(Observation):
        pass

    class Counting(ToolExecutor):
        def __call__(self, action, conversation=None):
            return CountObservation.from_text(stock(action.shelf), is_error=action.shelf == 13)

    class CountTool(ToolDefinition):
        @classmethod
        def create(cls, conv_state=None):
            types = {"action_type": CountAction, "observation_type": CountObservation}
            return [cls(description="Count a shelf.", executor=Counting(), **types)]

    sent = []

    class Watched(TestLLM):
        def completion(self, messages, *args, **kwargs):
            sent.append([[m.role, block.text] for m in messages for block in m.content])
            return super().completion(messages, *args, **kwargs)

    def reply(text, calls=()):
        asked = [
            MessageToolCall(id=id, name="count", arguments=json.dumps(given), origin="completion")
            for id, given in calls
        ]
        return Message(role="assistant", content=[TextContent(text=text)], tool_calls=asked or None)

    register_tool("CountTool", CountTool)
    summarizer = TestLLM.from_messages(list(map(reply, SUMMARIES)), usage_id="condenser")
    agent = Agent(
        llm=Watched.from_messages([reply(*step) for step in script(8)]),
        tools=[Tool(name="CountTool")],
        include_default_tools=[],
        system_prompt=SYSTEM,
        condenser=LLMSummarizingCondenser(llm=summarizer, max_size=20, keep_first=2),
    )
    talk = Conversation(agent, workspace=".", persistence_dir="saved", visualizer=None)
    for prompt in PROMPTS:
        talk.send_message(prompt)
        talk.run()
    (folder,) = Path("saved").iterdir()
    written = sorted(folder.rglob("*.json"))
    save("openhands.files.json", {str(p.relative_to(folder)): p.read_text() for p in written})
    save("openhands.sent.json", sent)


def deepagents():
    from deepagents import create_deep_agent
    from deepagents.backends import StateBackend
    from deepagents.middleware.summarization import SummarizationMiddleware as DeepSummaries
    from langchain.agents import create_agent
    from langchain.agents.middleware import SummarizationMiddleware
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.load import dumpd
    from langchain_core.messages import AIMessage, messages_to_dict
    from langchain_core.tools import ToolException, tool
    from langgraph.checkpoint.sqlite import SqliteSaver

    @tool
    def count(shelf: int) -> str:
        """Count a shelf."""
        if shelf == 13:
            raise ToolException(stock(shelf))
        return stock(shelf)

    count.handle_tool_error = True
    sent = {}

    class Watched(GenericFakeChatModel):
        def bind_tools(self, tools, **kwargs):
            return self

        def _generate(self, messages, *args, **kwargs):
            shown = [[m.type, m.text] for m in messages if m.type != "system"]
            sent.setdefault(self.name, []).append(shown)
            return super()._generate(messages, *args, **kwargs)

    def model(name, rounds):
        usage = {"input_tokens": 90, "output_tokens": 10, "total_tokens": 100}
        replies = [
            AIMessage(
                text,
                tool_calls=[{"id": id, "name": "count", "args": given} for id, given in calls],
                usage_metadata=usage,
            )
            for text, calls in script(rounds)
        ]
        return Watched(messages=iter(replies), name=name)

    def summaries(kind, **more):
        writer = GenericFakeChatModel(messages=iter(SUMMARIES))
        return [kind(writer, trigger=("messages", 20), keep=("messages", 6), **more)]

    with closing(sqlite3.connect("sessions.db", check_same_thread=False)) as database:
        shared = {"tools": [count], "system_prompt": SYSTEM, "checkpointer": SqliteSaver(database)}
        plain, deep = (
            summaries(SummarizationMiddleware),
            summaries(DeepSummaries, backend=StateBackend()),
        )
        agents = {
            "plain": create_agent(model("plain", 8), middleware=plain, **shared),
            # Long enough to pass a snapshot of the messages, which comes every 50 updates.
            "deep": create_deep_agent(model("deep", 16), middleware=deep, **shared),
        }
        for thread, agent in agents.items():
            config = {"configurable": {"thread_id": thread}}
            for prompt in PROMPTS:
                state = agent.invoke({"messages": [{"role": "user", "content": prompt}]}, config)
        values = agent.get_state(config).values
    data = gzip.compress(Path("sessions.db").read_bytes(), mtime=0)
    (SAMPLES / "deepagents.db.gz").write_bytes(data)
    save("deepagents.sent.json", sent)
    save("deepagents.state.json", dumpd({k: v for k, v in values.items() if k != "files"}))
    save("langchain.messages.json", messages_to_dict(state["messages"]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        {"openhands": openhands, "deepagents": deepagents}[sys.argv[1]]()
