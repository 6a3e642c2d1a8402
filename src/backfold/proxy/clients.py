"""Pointing a command at the proxy for one run. Its own files are read, and never changed."""

import json
import subprocess
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from backfold.core.messages import Json
from backfold.proxy.codec import decode_object
from backfold.wire.base import attribute

_OPENAI, _ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com"
_GOOGLE = "https://generativelanguage.googleapis.com"
_CHATGPT = "https://chatgpt.com/backend-api/codex"
_VARIABLES = (
    (_OPENAI, ("OPENAI_BASE_URL", "OPENAI_API_BASE")),
    (_ANTHROPIC, ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE")),
    (_GOOGLE, ("GOOGLE_GEMINI_BASE_URL",)),
)
CONFIG_SECONDS = 30


class Via(Protocol):
    def __call__(self, base: str, *, configured: bool = False) -> str | None:
        """The proxy's URL for a base URL, which may be from a client's own list of providers."""


@dataclass(frozen=True, slots=True)
class Launch:
    arguments: list[str]
    environment: dict[str, str]

    def plus(self, *options: str, **variables: str) -> "Launch":
        program, *rest = self.arguments
        return Launch([program, *options, *rest], self.environment | variables)

    def folder(self, variable: str, usual: str) -> Path:
        return Path(self.environment.get(variable) or usual).expanduser()


def redirected(launch: Launch, via: Via, scratch: Path) -> Launch:
    """`launch` with the usual variables set, and with a known client's own override."""
    given, variables = launch.environment, dict[str, str]()
    for usual, names in _VARIABLES:
        for name in names:
            base = given.get(name) or next(filter(None, map(given.get, names)), usual)
            variables |= {name: url} if (url := via(base)) else {}
    direct = given.get("no_proxy") or given.get("NO_PROXY")
    variables |= dict.fromkeys(
        ("no_proxy", "NO_PROXY"), ",".join(filter(None, (direct, "127.0.0.1")))
    )
    override = _CLIENTS.get(Path(launch.arguments[0]).stem.lower())
    return (override(launch, via, scratch) if override else launch).plus(**variables)


def _claude(launch: Launch, via: Via, scratch: Path) -> Launch:
    """A base URL in its settings would win over the variable."""
    files = (".claude/settings.local.json", ".claude/settings.json")
    for path in (
        *map(Path, files),
        launch.folder("CLAUDE_CONFIG_DIR", "~/.claude") / "settings.json",
    ):
        if base := attribute(_read(path, json.loads), "env", "ANTHROPIC_BASE_URL"):
            url = via(base, configured=True)
            settings = json.dumps({"env": {"ANTHROPIC_BASE_URL": url}})
            return launch.plus("--settings", settings) if url else launch
    return launch


def _codex(launch: Launch, via: Via, scratch: Path) -> Launch:
    config = _read(launch.folder("CODEX_HOME", "~/.codex") / "config.toml", tomllib.loads)
    urls = _through(via, {}, config.get("model_providers"), "base_url")
    settings = {f"model_providers.{name}.base_url": url for name, url in urls.items()}
    base = config.get("openai_base_url") or launch.environment.get("OPENAI_BASE_URL")
    base = base or (
        _CHATGPT if b"ChatGPT" in b"".join(_asked(launch, "login", "status")) else _OPENAI
    )
    settings |= {"openai_base_url": url} if (url := via(base)) else {}
    return launch.plus(*(f"--config={key}={json.dumps(url)}" for key, url in settings.items()))


def _opencode(launch: Launch, via: Via, scratch: Path) -> Launch:
    """Its settings are merged from many files, so it is asked for the result."""
    config = decode_object(_asked(launch, "debug", "config")[0]) or {}
    usual = {"openai": _OPENAI, "anthropic": f"{_ANTHROPIC}/v1", "google": f"{_GOOGLE}/v1beta"}
    inline = json.loads(launch.environment.get("OPENCODE_CONFIG_CONTENT") or "{}")
    for name, url in _through(via, usual, config.get("provider"), "options", "baseURL").items():
        provider = inline.setdefault("provider", {}).setdefault(name, {})
        provider.setdefault("options", {})["baseURL"] = url
    return launch.plus(OPENCODE_CONFIG_CONTENT=json.dumps(inline))


def _pi(launch: Launch, via: Via, scratch: Path) -> Launch:
    config = _read(launch.folder("PI_CODING_AGENT_DIR", "~/.pi/agent") / "models.json", json.loads)
    usual = {"openai": _OPENAI, "anthropic": _ANTHROPIC, "google": f"{_GOOGLE}/v1beta"}
    urls = json.dumps(_through(via, usual, config.get("providers"), "baseUrl"))
    extension = scratch / "backfold.ts"
    extension.write_text(
        f"export default (pi) => Object.entries({urls})"
        ".forEach(([name, baseUrl]) => pi.registerProvider(name, { baseUrl }));\n"
    )
    return launch.plus("--extension", str(extension))


_CLIENTS = {"claude": _claude, "codex": _codex, "opencode": _opencode, "pi": _pi}


def _through(via: Via, usual: dict[str, str], providers: object, *path: str) -> dict[str, str]:
    """The proxy's URL for each provider: the client's built-in ones, and the user's own."""
    listed = providers.items() if isinstance(providers, dict) else ()
    own = {name: base for name, each in listed if isinstance(base := attribute(each, *path), str)}
    urls = {name: via(base, configured=name in own) for name, base in (usual | own).items()}
    return {name: url for name, url in urls.items() if url}


def _read(path: Path, parse: Callable[[str], Any]) -> Json:
    """A file that is missing or broken is for the client to complain of."""
    with suppress(OSError, ValueError):
        if isinstance(config := parse(path.read_text("utf-8-sig")), dict):
            return config
    return {}


def _asked(launch: Launch, *question: str) -> tuple[bytes, bytes]:
    """What the client prints, on stdout and on stderr."""
    with suppress(OSError, subprocess.SubprocessError):
        asking = [launch.arguments[0], *question]
        done = subprocess.run(asking, input=b"", capture_output=True, timeout=CONFIG_SECONDS)
        return done.stdout, done.stderr
    return b"", b""
