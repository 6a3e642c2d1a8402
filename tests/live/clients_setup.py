"""How to install each real agent, and point it at a URL with its telemetry off."""

import json
import os
import platform
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.live.llama import CACHE

HOME = Path(os.environ.get("BACKFOLD_CLIENTS", CACHE / "clients"))
PACKAGES = (
    "@mariozechner/pi-coding-agent@0.73.1",
    "opencode-ai@1.19.5",
    "@openai/codex@0.177.4",
    "@anthropic-ai/claude-code@2.1.358",
)
_CPU = "arm64" if platform.machine() == "aarch64" else "x64"
_PROGRAMS = {
    "pi": "@mariozechner/pi-coding-agent/dist/cli.js",
    "opencode": f"opencode-linux-{_CPU}/bin/opencode",
    "codex": "@openai/codex/bin/codex.js",
    "claude": f"@anthropic-ai/claude-code-linux-{_CPU}/claude",
}


def install():
    if not all((HOME / "node_modules" / path).exists() for path in _PROGRAMS.values()):
        HOME.mkdir(parents=True, exist_ok=True)
        subprocess.run(["npm", "i", "--prefix", HOME, "--ignore-scripts", *PACKAGES], check=True)


def programs(home):
    """A PATH on which the agents have their usual names."""
    (home / "bin").mkdir(exist_ok=True)
    for name, path in _PROGRAMS.items():
        (home / "bin" / name).symlink_to(HOME / "node_modules" / path)
    return f"{home / 'bin'}:{os.environ['PATH']}"


@dataclass
class Client:
    configure: Callable
    """Takes a home folder and a URL. Gives the command, less its prompt, and its variables."""
    shell: Callable
    """A shell command as a call of the client's tool."""
    model: str = "m"


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def _pi(api, home, url):
    model = {"id": "m", "contextWindow": 200_000, "maxTokens": 4_096, "reasoning": True}
    base = url if api == "anthropic-messages" else f"{url}/v1"
    provider = {"baseUrl": base, "api": api, "apiKey": "dummy", "models": [model]}
    _write(home / ".pi/agent/models.json", {"providers": {"p": provider}})
    _write(home / ".pi/agent/settings.json", {"enableInstallTelemetry": False})
    quiet = {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}
    return ["pi", "--provider", "p", "--model", "m", "-p"], quiet


def _opencode(home, url):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
        "models": {"m": {"limit": {"context": 200_000, "output": 8_192}}},
    }
    config = {"autoupdate": False, "share": "disabled", "model": "p/m", "enabled_providers": ["p"]}
    _write(home / "opencode.json", {**config, "provider": {"p": provider}})
    off = "AUTOUPDATE MODELS_FETCH DEFAULT_PLUGINS LSP_DOWNLOAD CLAUDE_CODE EXTERNAL_SKILLS"
    variables = {f"OPENCODE_DISABLE_{name}": "1" for name in off.split()}
    variables |= {"OPENCODE_PURE": "1", "npm_config_offline": "true"}
    return ["opencode", "run"], {**variables, "OPENCODE_CONFIG": str(home / "opencode.json")}


def _codex(home, url):
    off = "apps plugins remote_plugin daemon_auto_start daemon_updates api_key_model_discovery"
    features = "\n".join(f"{name} = false" for name in [*off.split(), "model_catalog_lookup"])
    config = f"""
        model = "m"
        model_provider = "p"
        check_for_update_on_startup = false
        web_search = "disabled"
        approval_policy = "never"
        sandbox_mode = "workspace-write"
        analytics.enabled = false
        feedback.enabled = false
        otel.metrics_exporter = "none"
        [model_providers.p]
        name = "p"
        base_url = "{url}/v1"
        env_key = "DUMMY_KEY"
        wire_api = "responses"
        [features]
        {features}
    """
    _write(home / ".codex/config.toml", config)
    return ["codex", "exec", "--skip-git-repo-check"], {"DUMMY_KEY": "dummy"}


def _claude(home, url):
    off = "TELEMETRY ERROR_REPORTING AUTOUPDATER"
    variables = {f"DISABLE_{name}": "1" for name in off.split()}
    variables |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "ANTHROPIC_API_KEY": "dummy"}
    _write(home / ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": url}})
    return ["claude", "--model", CLAUDE, "--allowedTools", "Bash(cat:*)", "-p"], variables


def _bash(command):
    return "bash", {"command": command}


CLAUDE = "claude-fable-5-1"
CLIENTS = {
    "pi-chat": Client(partial(_pi, "openai-completions"), _bash),
    "pi-responses": Client(partial(_pi, "openai-responses"), _bash),
    "pi-anthropic": Client(partial(_pi, "anthropic-messages"), _bash),
    "opencode": Client(_opencode, lambda cat: ("bash", {"command": cat, "description": "Read"})),
    "codex": Client(_codex, lambda cat: ("exec_command", {"cmd": cat})),
    "claude-code": Client(_claude, lambda cat: ("Bash", {"command": cat}), CLAUDE),
}
