"""The manual's examples run, print what it shows, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

from backfold.cli import COMMANDS, main
from tests.policies.conversations import turns
from tests.support.provider import Provider

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
BLOCK = re.compile(r"(?ms)^(?:<!-- ([^\n]*) -->\n)?(`{3,})(\w*)\n(.*?)^\2$")


def blocks(page, language):
    found = BLOCK.findall(page.read_text("utf-8"))
    return [(mark, text) for mark, _, kind, text in found if kind == language]


@every_page
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    """Those that need a provider run beside the tests of what they show, against a mock."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", module := ModuleType("example"))
    for mark, code in blocks(page, "python"):
        compiled = compile(code, page.name, "exec")
        if mark != "needs: a provider":
            exec(compiled, vars(module))
    printed = capsys.readouterr().out
    assert all(text in printed for mark, text in blocks(page, "text") if mark == "printed")


def test_the_loop_in_the_library_page_recovers_from_an_overflow(monkeypatch):
    with Provider() as provider:
        provider.window, names = 20_000, {}
        monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "k")
        exec(blocks(ROOT / "docs/library.md", "python")[0][1], names)
        assert names["ask"](turns(8)[:-1]).content == "Done."
        assert len(provider.refusals) == 1


@every_page
def test_commands_have_the_options_that_are_shown(page):
    shown = "".join(text for _, text in blocks(page, "sh"))
    for name, rest in re.findall(r"(?m)^backfold (\w+)([^#\n]*)", shown):
        assert name in COMMANDS
        known = {option for each in main.get_command(None, name).params for option in each.opts}
        assert set(re.findall(r" (--?[a-z][\w-]*)", rest)) <= known


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_demo_cuts_keeps_the_rule_and_recalls():
    shown = subprocess.check_output([sys.executable, ROOT / "examples/demo.py"], encoding="utf-8")
    assert "Never edit vendor/optparse.py." in shown and "Cut by fold now" in shown
    assert "in the request? False" in shown and "def isleap(year):" in shown
