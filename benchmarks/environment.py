"""One virtual environment, under `.cache/`, that holds Backfold and all its peers.

A benchmark calls `enter()` before it imports either. The first call takes a few minutes.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / ".cache" / "peers"
BIN = HOME / "bin"
REQUIREMENTS = ROOT / "benchmarks" / "requirements.txt"
CORPUS = Path(os.environ.get("BACKFOLD_SHARED", ROOT.parent / "shared")) / "corpus" / "chat"

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENHANDS_SUPPRESS_BANNER": "1",
    "OTEL_SDK_DISABLED": "true",
}


def enter():
    """Run the calling script again inside the environment, unless it is already there."""
    if Path(sys.prefix) != HOME:
        python = set_up()
        os.execve(python, [python, *sys.argv], os.environ)
    os.environ.update(NO_TELEMETRY)
    # LiteLLM, which OpenHands needs, ships the tokenizer's vocabulary: that spares a download.
    for folder in HOME.glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers"):
        os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(folder))


def set_up():
    """The environment's interpreter, installed first if the requirements have changed."""
    python, stamp = str(BIN / "python"), HOME / "installed.txt"
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = "\n".join([REQUIREMENTS.read_text(), *project["dependencies"]])
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing the peers in {HOME.relative_to(ROOT)} ...", file=sys.stderr)
        subprocess.run([_new_enough_python(), "-m", "venv", HOME], check=True)
        install = [python, "-m", "pip", "install", "-q", "-r", REQUIREMENTS, "-e", ROOT]
        subprocess.run(install, check=True)
        stamp.write_text(wanted)
    return python


def corpus(*names):
    """The paths of the public transcripts with these names; by default, of all."""
    paths = [CORPUS / f"{name}.json.gz" for name in names] or sorted(CORPUS.glob("*.json.gz"))
    if not paths or not all(path.exists() for path in paths):
        sys.exit(f"No corpus in {CORPUS}. Set BACKFOLD_SHARED, or name transcripts of your own.")
    return paths


def load(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def _new_enough_python():
    """OpenHands needs Python 3.12."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    named = (shutil.which(f"python3.{minor}") for minor in (12, 13, 14))
    check = "import sys; sys.exit(sys.version_info < (3, 12))"
    for python in (sys.executable, *named, *sorted(pyenv.glob("versions/3.*/bin/python"))):
        if python and not subprocess.run([python, "-c", check], capture_output=True).returncode:
            return python
    sys.exit("The peers need Python 3.12 or later. Install it, and run this script with it.")


if __name__ == "__main__":
    print(set_up())
