import asyncio
import sys
from base64 import b64decode

import pytest
from pydantic_ai import Agent, BinaryContent
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import CompactionThreshold, NativeCompaction, ProcessHistory
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import UsageLimits

from backfold import BudgetError, SettingsError
from backfold.adapters import pydantic_ai as adapter
from backfold.adapters.pydantic_ai import Backfold
from tests.adapters.task import PROMPT, WINDOW, read_log
from tests.support.validators import problems, size
from tests.wire.builders import png
from tests.wire.careless import Careless

LONG = UsageLimits(request_limit=200)


def model_at(name, url):
    if name == "anthropic":
        provider = AnthropicProvider(base_url=url, api_key="k")
        return AnthropicModel("claude-opus-5-5", provider=provider, settings={"max_tokens": 500})
    return OpenAIChatModel("m", provider=OpenAIProvider(base_url=f"{url}/v1", api_key="k"))


def agent_on(model, store=None, **settings):
    capabilities = [Backfold(window=WINDOW, store=store), *settings.pop("capabilities", ())]
    settings = {"system_prompt": "Be brief.", "instructions": "Be exact.", **settings}
    return Agent(model, tools=[read_log], capabilities=capabilities, **settings)


def fake(*replies):
    replies, sent = list(replies), []

    def reply(messages, _):
        sent.append(messages)
        return ai.ModelResponse([replies.pop(0) if replies else ai.TextPart("Done.")])

    return FunctionModel(reply), sent


def long_history(steps=20):
    history = [ai.ModelRequest([ai.SystemPromptPart("Be brief."), ai.UserPromptPart(PROMPT)])]
    for n in range(steps):
        history.append(ai.ModelResponse([ai.ToolCallPart("read_log", {"shard": n}, f"c{n}")]))
        history.append(ai.ModelRequest([ai.ToolReturnPart("read_log", read_log(n), f"c{n}")]))
    return [*history, ai.ModelResponse([ai.TextPart("Read.")])]


def test_a_long_task_with_bound_thinking_and_its_resume_in_a_new_process(task, tmp_path):
    task.thinking = "Next shard."
    store = tmp_path / "archive.db"
    agent = agent_on(model_at("anthropic", task.provider.url), store)
    history = agent.run_sync(PROMPT, usage_limits=LONG).all_messages_json().decode()
    task.check(history)
    assert all("Be brief." in str(seen.body["system"]) for seen in task.provider.seen)
    task.check_resumed(__name__, "anthropic", store, history)


def test_a_long_task_streamed(task):
    async def run():
        agent = agent_on(model_at("chat", task.provider.url))
        async with agent.run_stream(PROMPT, usage_limits=LONG) as result:
            assert await result.get_output() == "All read."
        return result.all_messages_json().decode()

    task.check(asyncio.run(run()))
    assert all(seen.streamed for seen in task.provider.seen)


def test_kept_parts_are_the_frameworks_own_and_old_messages_are_not_converted_again(monkeypatch):
    converted, as_items = [], adapter.as_items
    monkeypatch.setattr(adapter, "as_items", lambda m: converted.append(m) or as_items(m))
    model, sent = fake(*(ai.ToolCallPart("read_log", {"shard": 99}, id) for id in "ab"))
    stored = agent_on(model).run_sync("Go on.", message_history=long_history()).all_messages()
    own = {id(part) for message in stored for part in message.parts}
    system, fold, *tail = (part for message in sent[-1] for part in message.parts)
    assert id(fold) not in own and len(tail) >= 6 and {id(p) for p in (system, *tail)} <= own
    assert len(converted) < len(stored) + 4


def test_an_oversized_prompt_keeps_its_image_and_records_outlast_the_cut(provider):
    image = BinaryContent(b64decode(png(600, 600)), media_type="image/png")
    history = long_history()
    history[2].parts = [*history[2].parts, ai.ToolAvailabilityDeltaPart(tools_removed=["reboot"])]
    agent = agent_on(model_at("chat", provider.url))
    agent.run_sync([image, read_log(3) * 30], message_history=history)
    (seen,) = provider.seen
    assert problems(seen.body, "chat") == [] and size(seen.body, "chat") < WINDOW
    assert image.base64.encode() in seen.raw and "reboot" in seen.text


def test_an_oversized_structured_result_is_shortened(provider):
    history = long_history(1)[:-1]
    history[-1].parts[0].content = {"logs": [read_log(n) for n in range(30)]}
    agent_on(model_at("chat", provider.url)).run_sync(message_history=history)
    (seen,) = provider.seen
    assert problems(seen.body, "chat") == [] and size(seen.body, "chat") < WINDOW
    assert seen.items[-1]["role"] == "tool" and "shard 0 wrote" in seen.items[-1]["content"]


def test_any_policys_edits_reach_the_provider(provider):
    history = long_history()
    for reply in history[1::2]:
        reply.parts = [ai.TextPart("Next."), *reply.parts]
    capabilities = [Backfold(window=100_000, policy=Careless(1))]
    agent = Agent(model_at("anthropic", provider.url), capabilities=capabilities)
    agent.run_sync("Go on.", message_history=history)
    (seen,) = provider.seen
    assert problems(seen.body, "anthropic") == []
    assert "A summary." in seen.text and "[cleared]" in seen.text
    assert b'{"command":"cut"}' in seen.raw.replace(b" ", b"")


def test_runs_side_by_side_recall_only_their_own_conversation():
    async def reply(messages, _):
        await asyncio.sleep(0.01)
        if isinstance(last := messages[-1].parts[-1], ai.ToolReturnPart):
            return ai.ModelResponse([ai.TextPart(last.content)])
        return ai.ModelResponse([ai.ToolCallPart("backfold_recall", {"query": "quartz3x"}, "c")])

    async def run(agent):
        return await asyncio.gather(
            agent.run("Go.", message_history=long_history()), agent.run("Hi.")
        )

    mine, theirs = asyncio.run(run(agent_on(FunctionModel(reply))))
    assert "checksum quartz3x" in mine.output and "checksum" not in theirs.output


def test_instructions_count_and_other_errors_pass():
    with pytest.raises(BudgetError, match="the system text takes"):
        agent_on(fake()[0], instructions=read_log(1) * 20).run_sync("Hi.")
    with pytest.raises(ZeroDivisionError):
        agent_on(FunctionModel(lambda *_: 1 / 0)).run_sync("Hi.")


@pytest.mark.parametrize(
    "other", [ProcessHistory(lambda m: m), CompactionThreshold(), NativeCompaction()]
)
def test_competing_compaction_is_refused(other):
    with pytest.raises(SettingsError, match=f"{type(other).__name__} and Backfold"):
        agent_on(fake()[0], capabilities=[other]).run_sync("Hi.")


def test_the_providers_own_context_management_is_refused():
    settings = {"openai_context_management": [{"type": "compaction"}]}
    with pytest.raises(SettingsError, match="context_management` and Backfold"):
        agent_on(fake()[0], model_settings=settings).run_sync("Hi.")


def test_a_prompt_right_after_the_fold_shares_its_turn(provider):
    agent = agent_on(model_at("chat", provider.url))
    agent.run_sync(read_log(3) * 30, message_history=long_history())
    assert [item["role"] for item in provider.seen[0].items] == ["system", "system", "user"]


if __name__ == "__main__":
    name, url, store = sys.argv[1:]
    history = ai.ModelMessagesTypeAdapter.validate_json(sys.stdin.read())
    agent_on(model_at(name, url), store).run_sync("Once more.", message_history=history)
