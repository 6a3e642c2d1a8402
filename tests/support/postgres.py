"""A real PostgreSQL server for tests and benchmarks, on loopback, with a password.

from tests.support.postgres import postgres, postgres_url  # noqa: F401

def test_it(postgres_url): ...  # a fresh database; skips where no server is installed
"""

import atexit
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from functools import cache
from pathlib import Path

import pytest

PASSWORD = "pw-of-the-test-server"


def programs():
    """The folder with `initdb`. Debian keeps it off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


class Server:
    def __init__(self, *, durable=False):
        self.folder = Path(tempfile.mkdtemp(prefix="backfold-postgres-"))
        self._durable = durable
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        if self._user:
            shutil.chown(self.folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        login = ["-U", "backfold", "--pwfile", "password", "-A", "password"]
        self._run("initdb", *login, "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()
        atexit.register(self.remove)

    def start(self):
        settings = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={self._durable}"
        self._run("pg_ctl", "start", "-l", "log", "-o", settings)

    def stop(self):
        """As abruptly as a crash."""
        self._run("pg_ctl", "stop", "-m", "immediate")

    def remove(self):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def url(self, database="postgres"):
        return f"postgresql://backfold:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        execute(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *arguments):
        command = [programs() / program, "-D", "data", *arguments]
        done = subprocess.run(
            command, cwd=self.folder, user=self._user, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


def execute(url, statement):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


@cache
def _shared_server():
    return Server()


@pytest.fixture
def postgres():
    """The one server of this process. A test that stops it must start it again."""
    pytest.importorskip("psycopg")
    if not programs():
        pytest.skip("no PostgreSQL server is installed (initdb was not found)")
    return _shared_server()


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()
