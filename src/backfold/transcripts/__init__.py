"""Reading a session from the files of an agent, recognised by what they hold."""

import gc
from pathlib import Path
from typing import Protocol

from backfold.core.errors import BackfoldError, FormatError
from backfold.core.history import snapshot
from backfold.core.messages import Json
from backfold.transcripts import (
    claude_code,
    cline,
    codex,
    copilot_cli,
    files,
    gemini_cli,
    langchain,
    langgraph,
    opencode,
    opencode_v2,
    openhands,
    pi,
    runs,
)
from backfold.transcripts.files import Source
from backfold.transcripts.recorder import Recorder
from backfold.transcripts.transcript import Transcript
from backfold.wire import FORMATS, wire_format
from backfold.wire.detection import detect

__all__ = ["IMPORTERS", "Importer", "Transcript", "load"]


class Importer(Protocol):
    """A module, as a rule."""

    NAME: str

    def recognises(self, source: Source) -> bool: ...

    def record(self, source: Source, log: Recorder) -> None:
        """Write the main branch to `log`. Missing and mistyped fields may simply raise."""


IMPORTERS: list[Importer] = [
    pi,
    codex,
    copilot_cli,
    gemini_cli,
    cline,
    opencode,
    opencode_v2,
    openhands,
    runs,
    langchain,
    claude_code,
]


def load(source: str | Path) -> Transcript:
    """Read a file, gzipped or not, or a session's folder. `-` is standard input."""
    path = None if source == "-" else Path(source)
    name = (path.name or path.resolve().name) if path else "standard input"
    collecting = gc.isenabled()
    gc.disable()  # JSON has no cycles, and looking for them takes a third of a large file's time.
    try:
        return _load(path, name)
    except BackfoldError as error:
        raise type(error)(f"Cannot read {source if path else name}: {error}") from None
    except OSError as error:
        raise FormatError(f"Cannot read {source}: {error.strerror}. Check the path.") from None
    finally:
        if collecting:
            gc.enable()


def _load(path: Path | None, name: str) -> Transcript:
    thread = ""
    if path and not path.exists() and "#" in path.name:
        file, _, thread = path.name.partition("#")
        path = path.with_name(file)
    log = Recorder(langgraph.NAME)
    source = Source([]) if path and langgraph.is_database(path) else _source(path)
    try:
        if path and not source.records:
            langgraph.record(path, thread, log, source.notes)
        elif importer := next((each for each in IMPORTERS if each.recognises(source)), None):
            log = Recorder(importer.NAME)
            importer.record(source, log)
        else:
            return _request(source, name)
    except BackfoldError:
        raise
    except RecursionError:
        raise files.too_deep() from None
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise FormatError(
            f"it is not as {log.agent} writes it ({problem[:200]}). Use an unedited file, or "
            "report the agent's version."
        ) from None
    return log.finish(name, source.notes)


def _source(path: Path | None) -> Source:
    """Any file of a session that is spread over several stands for the whole."""
    if path and path.name == openhands.STATE and path.exists():
        path = path.parent
    if path and path.is_dir():
        if events := openhands.read_folder(path):
            return events
        path /= path.resolve().name + cline.SUFFIX
        if not path.exists():
            raise FormatError("the folder holds no OpenHands or Cline session. Name a file in it.")
    source = files.read(path)
    if not all(isinstance(record, dict) for record in source.records):
        raise _unknown()
    if path and source.first.keys() & {"source_message_count", "session_id"}:
        stem = path.name.removesuffix(".json").removesuffix(".compaction")
        if (transcript := path.with_name(stem + cline.SUFFIX)).exists():
            return _source(transcript)
    return source


def _request(source: Source, name: str) -> Transcript:
    """A request body or a list of messages, which stays in its own format."""
    body: Json
    if any(wire.items_key in source.first for wire in FORMATS.values()):
        body = source.only
        format = detect(body)
    elif "role" in source.first:
        format = detect({"messages": source.records})
        body = {wire_format(format).items_key: source.records}
    else:
        raise _unknown()
    snapshot({**body, wire_format(format).items_key: None})  # The engine checks only the messages.
    return Transcript(name, format, body, notes=tuple(source.notes))


def _unknown() -> FormatError:
    agents = ", ".join(sorted([importer.NAME for importer in IMPORTERS] + ["Deep Agents"]))
    return FormatError(
        f"its format is unknown. Give a request or a list of messages ({', '.join(FORMATS)}), "
        f"or a session from one of: {agents}."
    )
