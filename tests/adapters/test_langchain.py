import asyncio
import json
import sys

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    messages_from_dict,
    messages_to_dict,
)
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from backfold import BudgetError, SettingsError
from backfold.adapters import langchain as adapter
from backfold.adapters.langchain import Backfold
from tests.adapters.task import PROMPT, WINDOW, read_log
from tests.support.provider import Say
from tests.support.validators import problems, size
from tests.wire.builders import png
from tests.wire.careless import Careless

LONG = {"recursion_limit": 500}


def claude(url, **settings):
    model = "claude-opus-5-5"
    return ChatAnthropic(model=model, base_url=url, api_key="k", max_tokens=500, **settings)


def agent_on(model, store=None):
    middleware = [Backfold(window=WINDOW, store=store)]
    return create_agent(model, [read_log], system_prompt="Be brief.", middleware=middleware)


def stored(state):
    return json.dumps(messages_to_dict(state["messages"]))


class Fake(BaseChatModel):
    """Gives or raises each of `replies` in turn, and remembers what it was sent."""

    replies: list = []  # noqa: RUF012
    sent: list = []  # noqa: RUF012

    @property
    def _llm_type(self):
        return "fake"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        self.sent.append(messages)
        reply = self.replies.pop(0) if self.replies else AIMessage("Done.")
        if isinstance(reply, Exception):
            raise reply
        return ChatResult(generations=[ChatGeneration(message=reply)])


def calling(name, id="c", **arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": id}])


def long_history(steps=20):
    history = [HumanMessage(PROMPT)]
    for n in range(steps):
        history += [
            calling("read_log", f"c{n}", shard=n),
            ToolMessage(read_log(n), tool_call_id=f"c{n}"),
        ]
    return history


def test_a_long_task_with_bound_thinking_and_its_resume_in_a_new_process(task, tmp_path):
    task.thinking = "Next shard."
    store = tmp_path / "archive.db"
    history = stored(agent_on(claude(task.provider.url), store).invoke({"messages": PROMPT}, LONG))
    task.check(history)
    task.check_resumed(__name__, "anthropic", store, history)


def test_a_long_task_streamed_without_blocking(task):
    async def run():
        agent, streamed = agent_on(claude(task.provider.url)), ""
        async for mode, value in agent.astream(
            {"messages": PROMPT}, LONG, stream_mode=["messages", "values"]
        ):
            if mode == "values":
                state = value
            elif isinstance(value[0], AIMessage):
                streamed += value[0].text
        assert streamed == "All read."
        return state

    task.check(stored(asyncio.run(run())))
    assert all(seen.streamed for seen in task.provider.seen)


def test_it_takes_the_place_of_deep_agents_own_summarisation(provider):
    from deepagents import create_deep_agent

    # By this profile, Deep Agents' own middleware would ask the model for a summary.
    model = claude(provider.url, profile={"max_input_tokens": 24_000})
    agent = create_deep_agent(model, [read_log], middleware=[Backfold()])
    replies = iter([Say(calls=(("backfold_recall", {"query": "quartz0x"}),)), Say("Done.")])
    provider.script, provider.window = lambda seen: next(replies), 24_000
    state = agent.invoke({"messages": long_history(60)})
    assert [seen.refused for seen in provider.seen] == ["", ""]
    assert len(state["messages"]) == 121 + 3
    assert "checksum quartz0x" in state["messages"][-2].content


def test_kept_messages_are_the_frameworks_own_and_old_ones_are_not_converted_again(monkeypatch):
    converted, as_item = [], adapter.as_item
    monkeypatch.setattr(adapter, "as_item", lambda m: converted.append(m) or as_item(m))
    model = Fake(replies=[calling("read_log", "new", shard=99)])
    state = agent_on(model).invoke({"messages": long_history()})
    own = {id(message) for message in state["messages"]}
    _system, fold, *tail = model.sent[-1]
    assert id(fold) not in own and len(tail) >= 4 and {id(message) for message in tail} <= own
    assert len([m for m in converted if not isinstance(m, SystemMessage)]) == 43


def test_a_message_changed_in_place_is_measured_again():
    model, history = Fake(), long_history(2)
    agent = agent_on(model)
    agent.invoke({"messages": history})
    history[-1].content = read_log(7) * 40
    agent.invoke({"messages": history})
    assert len(model.sent[-1][-1].content) < len(history[-1].content) / 2


def test_a_malformed_history_with_media_is_valid_once_changed(provider):
    image = {"type": "image", "base64": png(600, 600), "mime_type": "image/png"}
    repeated = {"type": "tool_use", "id": "c19", "name": "read_log", "input": {"shard": 1}}
    history = [
        *long_history(),
        AIMessage([repeated], tool_calls=calling("read_log", "c19", shard=1).tool_calls),
        ToolMessage("short", tool_call_id="c19"),
        ToolMessage("answers nothing", tool_call_id="gone"),
        calling("read_log", "unanswered", shard=2),
        HumanMessage([image, {"type": "text", "text": read_log(3) * 30}]),
    ]
    before = messages_to_dict([m.model_copy(update={"id": None}) for m in history])
    agent_on(claude(provider.url)).invoke({"messages": [*history[:-1], HumanMessage("Go on.")]})
    agent_on(claude(provider.url)).invoke({"messages": history})
    for seen in provider.seen:
        assert problems(seen.body, "anthropic") == [] and size(seen.body, "anthropic") < WINDOW
    assert "answers nothing" in provider.seen[0].text
    assert image["base64"].encode() in provider.seen[1].raw
    assert messages_to_dict([m.model_copy(update={"id": None}) for m in history]) == before


def test_any_policys_edits_reach_the_provider(provider):
    history = long_history()
    for reply in history[1::2]:
        (call,) = reply.tool_calls
        repeated = {
            "type": "tool_use",
            "id": call["id"],
            "name": call["name"],
            "input": call["args"],
        }
        reply.content = [{"type": "text", "text": "Next."}, repeated]
    middleware = [Backfold(window=100_000, policy=Careless(1))]
    create_agent(claude(provider.url), middleware=middleware).invoke({"messages": history})
    (seen,) = provider.seen
    assert problems(seen.body, "anthropic") == []
    assert "A summary." in seen.text and "[cleared]" in seen.text
    assert b'{"command":"cut"}' in seen.raw.replace(b" ", b"")


def test_a_recall_outlasts_an_interrupt_and_reaches_only_its_own_conversation():
    recall = calling("backfold_recall", query="quartz3x")
    model = Fake(replies=[recall, recall.model_copy()])
    middleware = [HumanInTheLoopMiddleware({"backfold_recall": True}), Backfold(window=WINDOW)]
    agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())
    threads = [{"configurable": {"thread_id": name}} for name in "ab"]
    agent.invoke({"messages": long_history()}, threads[0])
    agent.invoke({"messages": "Another user's task."}, threads[1])
    approve = Command(resume={"decisions": [{"type": "approve"}]})
    mine, theirs = (agent.invoke(approve, thread)["messages"][-2].content for thread in threads)
    assert "checksum quartz3x" in mine and "checksum" not in theirs


def test_the_frameworks_overflow_is_recovered_whatever_its_wording_and_others_pass():
    model = Fake(replies=[ContextOverflowError("nope")])
    agent_on(model).invoke({"messages": long_history(6)})
    assert len(model.sent[1]) < len(model.sent[0])
    with pytest.raises(KeyError, match="not ours"):
        agent_on(Fake(replies=[KeyError("not ours")])).invoke({"messages": "Hi."})
    with pytest.raises(BudgetError):
        agent_on(Fake(replies=[ContextOverflowError()] * 9)).invoke({"messages": long_history(6)})


@pytest.mark.parametrize("part", ["system_prompt", "tools", "response_format"])
def test_all_that_the_model_is_told_counts(part):
    text = read_log(1) * 20
    schema = {"title": "big", "type": "object", "description": text, "properties": {}}
    given = {"system_prompt": text, "tools": [schema], "response_format": schema}[part]
    agent = create_agent(Fake(), middleware=[Backfold(window=WINDOW)], **{part: given})
    with pytest.raises(BudgetError, match="the system text takes"):
        agent.invoke({"messages": "Hi."})


def test_competing_compaction_is_refused(provider):
    with pytest.raises(AssertionError, match="duplicate middleware"):
        create_agent(Fake(), middleware=[SummarizationMiddleware(Fake()), Backfold(WINDOW)])
    model = claude(provider.url, context_management={"edits": [{"type": "compact"}]})
    with pytest.raises(SettingsError, match="`context_management` and Backfold"):
        agent_on(model).invoke({"messages": "Hi."})


if __name__ == "__main__":
    _, url, store = sys.argv[1:]
    messages = [*messages_from_dict(json.load(sys.stdin)), HumanMessage("Once more.")]
    agent_on(claude(url), store).invoke({"messages": messages})
