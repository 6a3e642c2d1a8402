import importlib
import sys

import pytest

from tests.adapters.examples import READS, WINDOW, example, reading, variables


@pytest.mark.parametrize("heading", ["LangChain and Deep Agents", "Pydantic AI", "OpenAI Agents"])
def test_the_example_finishes_a_task_longer_than_its_window(
    heading, provider, tmp_path, monkeypatch, capsys
):
    provider.script, provider.window = reading(tmp_path), WINDOW
    for name, value in variables(provider).items():
        monkeypatch.setenv(name, value)
    exec(example(heading), {})
    assert capsys.readouterr().out == "Found it.\n"
    assert len(provider.seen) == READS + 1 and provider.refusals == []


@pytest.mark.parametrize(
    ("module", "package", "extra"),
    [
        ("langchain", "langchain.agents.middleware", "langchain"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
        ("openai_agents", "agents", "openai-agents"),
    ],
)
def test_a_missing_extra_names_its_install_command(module, package, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"backfold.adapters.{module}", raising=False)
    with pytest.raises(ImportError, match=rf"pip install '\.\[{extra}\]'"):
        importlib.import_module(f"backfold.adapters.{module}")
