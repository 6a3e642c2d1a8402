import asyncio
import json
import sys

import openai
import pytest
from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    Runner,
    SQLiteSession,
    function_tool,
)

from backfold import BudgetError, SettingsError
from backfold.adapters.openai_agents import Backfold
from tests.adapters.task import PROMPT, WINDOW, read_log
from tests.support.provider import Raw

MODELS = {"responses": OpenAIResponsesModel, "chat": OpenAIChatCompletionsModel}


def agent_at(name, url, store=None, **settings):
    client = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="k", max_retries=0)
    model = Backfold(MODELS[name]("m", client), window=WINDOW, store=store)
    tools = [function_tool(read_log), model.recall_tool]
    return Agent("reader", model=model, tools=tools, **{"instructions": "Be brief.", **settings})


def test_a_long_task_in_a_session_and_its_resume_in_a_new_process(task, tmp_path):
    task.thinking = "Next shard."
    store, session = tmp_path / "archive.db", SQLiteSession("one")
    agent = agent_at("responses", task.provider.url, store)
    assert (
        Runner.run_sync(agent, PROMPT, session=session, max_turns=200).final_output == "All read."
    )
    history = json.dumps(asyncio.run(session.get_items()))
    task.check(history)
    task.check_resumed(__name__, "responses", store, history)


@pytest.mark.parametrize("name", MODELS)
def test_a_long_task_streamed_with_an_overflow_under_status_200(task, name):
    task.provider.late_errors = True

    async def run():
        result = Runner.run_streamed(agent_at(name, task.provider.url), PROMPT, max_turns=200)
        events = [
            e.data.type async for e in result.stream_events() if e.type == "raw_response_event"
        ]
        assert events.count("response.created") == events.count("response.completed")
        return json.dumps(result.to_input_list())

    task.check(asyncio.run(run()))


def test_instructions_count_and_other_errors_pass(provider):
    with pytest.raises(BudgetError, match="the system text takes"):
        Runner.run_sync(agent_at("chat", provider.url, instructions=read_log(1) * 20), "Hi.")
    provider.script = lambda seen: Raw(401, [b'{"error": {"message": "Wrong key."}}'])
    with pytest.raises(openai.AuthenticationError):
        Runner.run_sync(agent_at("chat", provider.url), "Hi.")


def test_history_held_by_the_server_is_passed_on(provider):
    text = read_log(1) * 20
    Runner.run_sync(agent_at("responses", provider.url), text, previous_response_id="resp_1")
    assert text in provider.seen[0].text


def test_the_wrapper_hides_nothing_from_the_runner():
    wrapped = OpenAIResponsesModel("gpt-5.5", openai.AsyncOpenAI(api_key="k"))
    model = Backfold(wrapped)
    assert model._supports_default_prompt_cache_key()
    assert model.get_default_model_settings() == wrapped.get_default_model_settings()
    assert model.get_retry_advice == wrapped.get_retry_advice and model.close == wrapped.close


def test_competing_compaction_is_refused(provider):
    settings = ModelSettings(context_management=[{"type": "compaction"}])
    with pytest.raises(SettingsError, match="context_management` and Backfold"):
        Runner.run_sync(agent_at("responses", provider.url, model_settings=settings), "Hi.")


if __name__ == "__main__":
    history = [*json.load(sys.stdin), {"role": "user", "content": "Once more."}]
    Runner.run_sync(agent_at(*sys.argv[1:]), history)
