"""What a tool call sets out to do, from its name and the shape of its arguments."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from backfold.core.messages import Call, Json, strings, to_json

Kind: TypeAlias = Literal["read", "edit", "shell", "plan", "instructions", "search", "other"]

_NAMES: dict[Kind, str] = {
    "read": "read readfile readfiles view viewfile open openfile cat",
    "edit": "edit editfile multiedit write writefile writetofile writedocx create createfile "
    "insert replace replaceinfile strreplace applypatch patch notebookedit",
    "shell": "bash shell shellcommand execcommand runshellcommand executebash executecommand "
    "execute runcommand runcommands terminal powershell localshell",
    "plan": "todowrite writetodos updateplan exitplanmode taskcreate taskupdate tasktracker",
    "instructions": "skill loadskill useskill activateskill",
    "search": "grep grepsearch rg glob ls find findfile searchfiles listfiles listdirectory",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_EDITOR_COMMANDS: dict[str, Kind] = {
    "view": "read",
    **dict.fromkeys(("create", "str_replace", "insert", "undo_edit"), "edit"),
}
_PATH = ("file_path", "filePath", "path", "filename", "file", "absolute_path", "notebook_path")
_OLD = ("old_string", "oldString", "oldText", "old_str", "old_text", "search")
_NEW = ("new_string", "newString", "newText", "new_str", "new_text", "replace", "insert_text")
_CONTENT = ("content", "file_text", "contents", "markdown")
_COMMAND = ("command", "cmd", "commands")
_FOLDER = ("workdir", "cwd", "dir_path", "directory")
_RANGE = ("offset", "start_line", "view_range", "line_number", "limit", "end_line")
_PATCH_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)$", re.MULTILINE)
_PATCH_BREAK = re.compile(r"^(?:@@|\*\*\* ).*\n?", re.MULTILINE)
_PATCH_MOVE = re.compile(r"\A\n\*\*\* Move to: (.+)")


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    old: str | None = ""
    """The text that it replaces; `None` for the whole file."""
    new: str | None = None
    """`None` if the call does not say what took its place."""
    header: str = ""
    """The line with which a patch announced it."""


@dataclass(frozen=True, slots=True)
class Use:
    kind: Kind
    subject: str
    """The command, the path or else the arguments: what tells this call from others."""
    text: str = ""
    """What the agent wrote in it, besides its changes."""
    folder: str = ""
    reads: tuple[str, ...] = ()
    """The files whose text the result shows."""
    first_line: int = 0
    """Where that text starts, if the call says."""
    whole: bool = False
    """It asks for all of the file."""
    changes: tuple[Change, ...] = ()


def use_of(call: Call, kinds: Mapping[str, Kind]) -> Use:
    given = call.arguments
    kind = kinds.get(call.name) or _kind(call.name, given)
    path = _text(given, _PATH)
    if kind == "shell" and (command := _command(given)):
        return Use(kind, command, command, _text(given, _FOLDER) or "")
    if kind == "read" and path:
        asked = [given[key] for key in _RANGE if given.get(key) is not None]
        subject = f"{path} {to_json(asked)}" if asked else path
        return Use(kind, subject, reads=(path,), first_line=0 if asked else 1, whole=not asked)
    if kind == "edit" and (changes := tuple(_changes(given, path))):
        return Use(kind, changes[0].path, changes=changes)
    if kind in ("shell", "read", "edit"):
        kind = "other"
    return Use(kind, to_json(given), "\n".join(strings(given)))


def patch_changes(patch: str) -> Iterator[Change]:
    """The changes in a `*** Begin Patch` text."""
    pieces = _PATCH_FILE.split(patch)
    for verb, named, body in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        path = named.strip()
        header = f"*** {verb} File: {path}"
        if verb == "Delete" or (moved := _PATCH_MOVE.match(body)):
            yield Change(path, None, None, header)
            if verb == "Delete":
                continue
            path = moved[1].strip() if moved else path
        for hunk in filter(str.strip, _PATCH_BREAK.split(body)):
            lines = hunk.strip("\n").split("\n")
            old = "\n".join(line[1:] for line in lines if line[:1] != "+")
            new = "\n".join(line[1:] for line in lines if line[:1] != "-")
            yield Change(path, None if verb == "Add" else old, new, "" if moved else header)


def _kind(name: str, given: Json) -> Kind:
    # MCP clients put the server's name in front.
    plain = re.sub(r"[_-]", "", re.split(r"__|\.", name)[-1].lower())
    command = _text(given, _COMMAND) or ""
    if _text(given, _PATH) and command in _EDITOR_COMMANDS:
        return _EDITOR_COMMANDS[command]
    if plain in _KINDS:
        return _KINDS[plain]
    if _text(given, _PATH) and _text(given, _OLD) and _text(given, _NEW) is not None:
        return "edit"
    return "plan" if isinstance(given.get("todos"), list) else "other"


def _changes(given: Json, path: str | None) -> Iterator[Change]:
    if not path:
        for text in strings(given):
            yield from patch_changes(text)
        return
    edits = given.get("edits")
    if (content := _text(given, _CONTENT)) is not None:
        yield Change(path, "" if given.get("append") else None, content)
        return
    for edit in edits if isinstance(edits, list) and edits else [given]:
        if isinstance(edit, dict):
            yield Change(path, _text(edit, _OLD) or "", _text(edit, _NEW))


def _command(given: Json) -> str:
    words = list(strings([given.get(key) for key in _COMMAND]))
    if len(words) == 3 and words[1] in ("-c", "-lc", "-Command"):
        return words[2].strip()
    return ("\n" if "commands" in given else " ").join(words).strip()


def _text(given: Json, keys: tuple[str, ...]) -> str | None:
    for key in keys:
        if isinstance(value := given.get(key), str):
            return value
    return None
