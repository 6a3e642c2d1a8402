"""`backfold eval --model` on a real local model: SmolLM3-3B under `llama-server`.

    python -m benchmarks.acting [further options of backfold eval]

Run it with Backfold installed; `tests/live/llama.py` says what else it needs. The window is tiny
and the control bare, because on a CPU each thousand tokens of prompt take over a minute.
"""

import sys
from pathlib import Path

from backfold.cli import main
from tests.live.llama import llama_server, model_file

MODEL = "HuggingFaceTB/SmolLM3-3B"
WINDOW = 2_000
# The model's own template leaves earlier tool calls out of the prompt.
TEMPLATE = Path(__file__).with_name("tool_calls.jinja")

if __name__ == "__main__":
    serving = ["--chat-template-file", TEMPLATE, "--temp", "0", "--n-predict", "150"]
    with llama_server(2 * WINDOW, model_file(MODEL), serving) as url:
        asking = ["--model", MODEL, "--url", f"{url}/v1", "--control", "bare"]
        cases = ["--window", str(WINDOW), "--policy", "fold", "--cases", "3"]
        main(["eval", *asking, *cases, *sys.argv[1:]], "backfold")
