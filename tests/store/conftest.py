import pytest

from backfold.store import searching
from tests.support.postgres import postgres, postgres_url  # noqa: F401


@pytest.fixture
def file(tmp_path):
    return tmp_path / "store" / "archive.db"


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, file):
    return str(file) if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture(params=["scanned", "partly indexed", "indexed"])
def any_index(request, monkeypatch):
    """Small stores are only scanned, so the limit is lowered to bring the index into play."""
    if request.param != "scanned":
        monkeypatch.setattr(searching, "BATCH", 7)
        monkeypatch.setattr(searching, "SCAN_MESSAGES", 0 if request.param == "indexed" else 20)
