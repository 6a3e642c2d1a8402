"""A real `llama-server` with a small real model, for the live checks.

    with llama_server(window=4_096) as url:  # such as http://127.0.0.1:40123, without /v1
        ...

The program is `$LLAMA_SERVER`, or `llama-server` on the PATH. The model is the GGUF file in
`$LLAMA_MODEL`; without one, SmolLM2 is fetched from its publisher and converted, once.
`python -m tests.live.llama` does only that, for a check that then runs without a network.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import venv
from contextlib import contextmanager
from pathlib import Path

import platformdirs

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
CACHE = Path(platformdirs.user_cache_dir("backfold-tests"))
START_SECONDS = 180


def server_program():
    program = os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")
    if not program:
        sys.exit("Install llama.cpp, and put llama-server on the PATH or its path in LLAMA_SERVER.")
    return program


def model_file(name=SMALLEST):
    """The GGUF file for a SmolLM model. The converter's packages get a venv of their own."""
    if given := os.environ.get("LLAMA_MODEL"):
        return Path(given)
    target = CACHE / f"{name.rpartition('/')[2]}.gguf"
    if not target.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            venv.create(folder, with_pip=True)
            python, draft = Path(folder, "bin", "python"), Path(folder, "model.gguf")
            packages = ["gguf==0.19.0", "huggingface_hub", "ml_dtypes", "safetensors"]
            subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
            subprocess.run(
                [python, "-P", Path(__file__).with_name("to_gguf.py"), name, draft], check=True
            )
            draft.replace(target)
    return target


@contextmanager
def llama_server(window=2_048, model=None, arguments=()):
    """Yields the server's URL once it is ready, and stops it afterwards."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [server_program(), "-m", model or model_file(), "--offline", "--host", "127.0.0.1"]
    command += ["--port", str(port), "-c", str(window), "-np", "1", "-t", "1", *arguments]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as server,
    ):
        try:
            url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + START_SECONDS
            while not _is_ready(url):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"llama-server did not start:\n{log.read().decode()[-2_000:]}")
                time.sleep(0.2)
            yield url
        finally:
            server.kill()


def _is_ready(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"{url}/health", timeout=5):
            return True
    except OSError:
        return False


if __name__ == "__main__":
    print(model_file(*sys.argv[1:]))
