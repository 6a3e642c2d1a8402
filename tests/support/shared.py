"""Public transcripts and vectors, which live beside the project and may be absent."""

import gzip
import json
import os
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("BACKFOLD_SHARED", Path(__file__).parents[3] / "shared"))
CORPUS = sorted((SHARED / "corpus" / "chat").glob("*.json.gz"))

needs_shared = pytest.mark.skipif(not CORPUS, reason="the shared corpus is not beside the project")


def load_chat(path):
    return json.loads(gzip.decompress(Path(path).read_bytes()))
