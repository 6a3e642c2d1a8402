"""`serve`, `run`, `mcp`, `sessions` and `forget`, as a user runs them."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters

from backfold import Compactor
from backfold.cli import main
from backfold.proxy.clients import Launch, redirected
from tests.proxy.rig import CLIENT, WINDOW, book, page, secret
from tests.support.provider import Provider

BACKFOLD = [sys.executable, "-m", "backfold"]
AGENT = """
import os, sys, urllib.request
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
print(urllib.request.urlopen(url, sys.stdin.buffer.read()).status)
sys.exit(3)
"""


def backfold(*arguments):
    return CliRunner().invoke(main, arguments)


@pytest.fixture
def store():
    """Two conversations that share nothing."""
    path = os.environ["BACKFOLD_STORE"]
    with Compactor(WINDOW, store=path) as compactor:
        compactor.prepare(book(20, tag=" Quokka."))
        compactor.prepare(book(30, tag=" Wombat.\x1b[2J"))
    return path


def test_serve_says_where_the_archive_is_and_logs_each_cut_without_text():
    with Provider(window=WINDOW) as provider:
        command = [*BACKFOLD, "serve", "--upstream", provider.url, "--port", "0", "--window", "6k"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
                assert CLIENT.post(f"{url}/v1/chat/completions", json=book(20)).status_code == 200
                assert CLIENT.get(f"{url}/backfold/health").json()["cuts"] == 1
            finally:
                server.terminate()
            place, cut, total = server.stderr.read().splitlines()
    assert os.environ["BACKFOLD_STORE"] in place and "backfold forget" in place
    assert re.search(r"Cut m\w+ .* from [\d,]+ to [\d,]+ tokens", cut) and "book" not in cut
    assert "1 cut" in total and server.returncode == 0


def test_serve_names_what_stops_it(tmp_path):
    serve = ("serve", "--upstream", "http://127.0.0.1:1")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in backfold(*serve, "--port", str(taken.getsockname()[1])).stderr
    assert "--owner-header" in backfold(*serve, "--host", "0.0.0.0").stderr
    assert "The store at" in backfold(*serve, "--store", str(tmp_path)).stderr
    assert "needs a summariser" in backfold(*serve, "--policy", "openhands").stderr
    assert "no command" in backfold("run", "--", "no-such-agent").stderr


@pytest.mark.parametrize("shadow", [False, True])
def test_run_points_the_command_at_the_proxy_and_reports(shadow):
    with Provider() as provider:
        options = ["--shadow", "--upstream", provider.url] if shadow else []
        done = subprocess.run(
            [*BACKFOLD, "run", "--window", "6k", *options, "--", sys.executable, "-c", AGENT],
            env=os.environ | ({} if shadow else {"OPENAI_BASE_URL": f"{provider.url}/v1"}),
            input=json.dumps(book(20)),
            capture_output=True,
            text=True,
        )
    assert (done.returncode, done.stdout) == (3, "200\n")
    assert re.search(r"made 1 cut .*\(\d+% saved\)", done.stderr)
    assert ("would have" in done.stderr, provider.seen[0].tokens > WINDOW) == (shadow, shadow)
    assert provider.seen[0].path == "/v1/chat/completions"


@pytest.mark.parametrize(
    ("client", "file", "text"),
    [
        ("pi", ".pi/agent/models.json", '\ufeff{"providers": {"p": {"baseUrl": "http://own/v1"}}}'),
        ("codex", ".codex/config.toml", '[model_providers.p]\r\nbase_url = "http://own/v1"'),
        ("claude", ".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "http://own/v1"}}'),
    ],
)
def test_a_known_clients_own_provider_is_overridden_for_the_run(
    client, file, text, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / file).parent.mkdir(parents=True)
    path.write_bytes(text.encode())
    launch = Launch([str(tmp_path / client), "a prompt"], {})
    given = redirected(launch, lambda base, configured=False: f"via {base}", tmp_path).arguments
    told = " ".join(given) + "".join(extension.read_text() for extension in tmp_path.glob("*.ts"))
    assert "via http://own/v1" in told and given[-1] == "a prompt"
    assert path.read_bytes() == text.encode()


def test_mcp_searches_and_recalls(store):
    async def ask():
        arguments = [*BACKFOLD[1:], "mcp", "--store", store]
        async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:

            async def call(name, **given):
                return (await client.call_tool(f"backfold_{name}", given)).content[0].text

            address = (await call("search", query=secret(25))).split()[0]
            return await call("recall", address=address), await call("recall", address="nonsense")

    text, mistake = asyncio.run(ask())
    assert text == page(25) and "is not an address" in mistake


def test_sessions_lists_and_forget_really_deletes(store, tmp_path):
    listed = json.loads(backfold("sessions", "--json").stdout)
    assert [each["length"] for each in listed] == [61, 41]
    assert "Wombat" in (shown := backfold("sessions").stdout) and "\x1b" not in shown
    middle = backfold("search", secret(25)).stdout.split()[0]
    assert "Deleted 61 messages" in backfold("forget", middle).stdout
    left = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"Wombat" not in left and secret(25).encode() not in left and b"Quokka" in left
    assert backfold("forget", listed[0]["address"]).exit_code == 1
    assert backfold("forget").exit_code == backfold("forget", "--older-than", "x").exit_code == 2


def test_forget_by_age(store, monkeypatch):
    def forgotten(*arguments):
        return json.loads(backfold("forget", "--json", *arguments).stdout)["conversations"]

    later = time.time() + 2 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    with Compactor(WINDOW, store=store) as compactor:
        compactor.prepare(book(20, tag=" Recent."))
    assert [forgotten("--older-than", age) for age in ("3d", "1d")] == [0, 2]
    assert (forgotten("--all", "--owner", "another"), forgotten("--all")) == (0, 1)


def test_forget_says_what_a_branch_still_holds(store):
    branch = book(20, tag=" Quokka.")
    branch["messages"][-1]["content"] += " A retry."
    with Compactor(WINDOW, store=store) as compactor:
        compactor.prepare(branch)
    newest = backfold("sessions").stdout.split()[0]
    assert "40 remain" in backfold("forget", newest).stdout


def test_an_operator_lists_and_forgets_for_all_owners(store):
    with Compactor(WINDOW, store=store, owner="key:1") as compactor:
        compactor.prepare(book(20))
    listed = json.loads(backfold("sessions", "--all-owners", "--json").stdout)
    assert [each["owner"] for each in listed] == ["key:1", "local", "local"]
    assert "of 3 conversation" in backfold("forget", "--all", "--all-owners").stdout
    assert backfold("sessions", "--all-owners").stdout == ""
