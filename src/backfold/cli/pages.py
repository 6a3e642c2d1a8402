"""Writing a page where the user asked for it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from backfold.core.errors import SettingsError
from backfold.core.messages import to_bytes


def check_replaceable(path: Path) -> None:
    """A slip of the hand must not cost a transcript, or a file that belongs with one."""
    with _naming(path):
        if path.is_file():
            with path.open("rb") as file:
                if file.read(1) not in (b"", b"<"):
                    raise SettingsError(f"{path} exists and is not a page. Choose another path.")


def write(path: Path, pieces: Iterable[str]) -> None:
    check_replaceable(path)
    with _naming(path), path.open("wb") as file:
        file.writelines(map(to_bytes, pieces))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}. Choose another path.") from None
