"""The files of a conversation, each under one name however the calls spelled it."""

import posixpath
from collections import Counter
from dataclasses import dataclass, field

from backfold.core.quoting import one_line

MAX_PATH_CHARS = 400


@dataclass(slots=True, eq=False)
class File:
    path: str
    """As the agent last wrote it."""
    full_path: str
    name: str
    reads: Counter[str] = field(default_factory=Counter)
    """How often each stretch was read since the file last changed."""
    edits: Counter[str] = field(default_factory=Counter)
    """Calls that set out to change it, by the state of their outcome."""
    last_edit: str = ""
    header: str = ""
    """How the last patch named it and what it did, if the last change was a patch."""
    touched_step: int = 0
    edited_step: int = 0
    renewed: int = 0
    """The last action that replaced or showed all of it. Older text is void."""
    altered: int = 0
    """The last action that changed it without saying how."""

    @property
    def label(self) -> str:
        return one_line(self.path, MAX_PATH_CHARS)

    @property
    def times_read(self) -> int:
        return max(self.reads.values(), default=0)

    @property
    def reread(self) -> bool:
        """The agent keeps fetching the same text, which is a sign that it has too little room."""
        return self.times_read > 2


class Files:
    def __init__(self) -> None:
        self.by_name: dict[str, list[File]] = {}
        self.recent: dict[File, None] = {}
        """Least recently touched first."""

    def touch(self, path: str, folder: str, step: int) -> File:
        full = posixpath.normpath(posixpath.join(folder, path).replace("\\", "/"))
        name = full.rpartition("/")[2]
        full = full.lower()  # As on macOS and Windows. Elsewhere two such files are rare.
        namesakes = self.by_name.setdefault(name.lower(), [])
        file = next((f for f in reversed(namesakes) if _same(f.full_path, full)), None)
        if file is None:
            namesakes.append(file := File(path, full, name))
        if len(full) >= len(file.full_path):
            file.full_path = full
        if len(path) >= len(file.path):
            file.path = path
        file.touched_step = step
        self.recent.pop(file, None)
        self.recent[file] = None
        return file


def _same(one: str, other: str) -> bool:
    """A bare name could be any of several files, so it takes a folder to match a full path."""
    short, long = sorted((one, other), key=len)
    return one == other or ("/" in short[1:] and long[0] == "/" and long.endswith(f"/{short}"))
