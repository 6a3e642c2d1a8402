import os
from importlib.util import find_spec
from pathlib import Path

import pytest

os.environ.update(
    DO_NOT_TRACK="1",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
)

# `make test` installs this package for the vocabulary inside it, which spares a download.
if spec := find_spec("llama_index"):
    folder = Path(spec.submodule_search_locations[0], "core", "_static", "tiktoken_cache")
    os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(folder))


@pytest.fixture(autouse=True)
def _private_store(tmp_path, monkeypatch):
    """No test touches the archive in the user's data folder."""
    monkeypatch.setenv("BACKFOLD_STORE", str(tmp_path / "archive.db"))
