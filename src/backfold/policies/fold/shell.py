"""Which files a shell command shows or changes. Where that is unclear, it claims nothing."""

import re
from collections.abc import Iterator
from dataclasses import replace

from backfold.policies.fold.uses import Change, Use, patch_changes

MAX_COMMAND_CHARS = 4_000
"""How much of a command is read, its here-documents aside."""

_HEREDOC = re.compile(r"<<-? ?['\"]?(\w{1,40})['\"]?([^\n]{0,400})\n")
_WORD = re.compile(r"""&&|\|\||[;|\n]|\d?>&\d|[\d&]?>>?|(?:'[^']*'|"[^"]*"|[^\s;|&>'"])+""")
_PLAIN_PATH = re.compile(r"\A(?!-)(?!\d+$)[\w./~@+\[\]() -]+")
_SED_RANGE = re.compile(r"(\d{1,9})(?:,[\d$]+)?p")
_VIEWERS = frozenset({"cat", "nl", "head", "tail", "sed", "bat"})
_SEARCHERS = frozenset({"diff", "file", "find", "grep", "ls", "rg", "stat", "tree", "wc", "which"})
_LOOKERS = _VIEWERS | _SEARCHERS | {"cd", "echo", "printf", "pwd"}
_GIT_LOOKERS = frozenset({"blame", "diff", "grep", "log", "ls-files", "show", "status"})

Pipeline = list[list[str]]


def with_files(use: Use) -> Use:
    """`use`, a shell command, with the files that it reads and changes filled in."""
    script, documents = _without_documents(use.subject)
    folder, reads, first_line = use.folder, [], 0
    changes = [change for text in documents for change in patch_changes(text)]
    pipelines = _pipelines(script)
    for pipeline in pipelines:
        program, *rest = pipeline[0]
        if program == "cd" and rest:
            folder = rest[0] if rest[0].startswith("/") or not folder else f"{folder}/{rest[0]}"
        elif written := list(_changes(pipeline, documents)):
            changes += written
        elif all(words[0] in _VIEWERS for words in pipeline):
            reads += _paths(rest[_script_words(pipeline[0]) :])
            first_line = _first_line(pipeline)
    alone = len(reads) == 1 and sum(pipeline[0][0] != "cd" for pipeline in pipelines) == 1
    if alone and not changes:
        whole = len(pipelines[-1]) == 1 and pipelines[-1][0][0] in ("cat", "nl", "bat")
        return Use("read", use.subject, use.text, folder, tuple(reads), first_line, whole)
    looks = not changes and all(_only_looks(pipeline[0]) for pipeline in pipelines)
    return replace(
        use,
        kind="search" if looks else "shell",
        text=_whole_lines(script, use.subject) if any(c.new for c in changes) else use.text,
        folder=folder,
        reads=tuple(reads),
        changes=tuple(changes),
    )


def goal(command: str) -> tuple[str, ...]:
    """The words that say what a command runs, without how its output is trimmed or where."""
    pipelines = _pipelines(_without_documents(command)[0])
    words = [word for p in pipelines if not _only_looks(p[0]) for word in p[0]]
    return tuple(word for word in words if ">" not in word[:2] and word != "/dev/null")


def covers(later: tuple[str, ...], earlier: tuple[str, ...]) -> bool:
    """A run with a few arguments fewer does more: all the tests, and not just one."""
    return later[0] == earlier[0] and len(earlier) - len(later) < 4 and set(later) <= set(earlier)


def hides_status(command: str) -> bool:
    """A pipe reports the status of its last program alone."""
    return any(len(pipeline) > 1 for pipeline in _pipelines(_without_documents(command)[0]))


def _whole_lines(script: str, command: str) -> str:
    """A line that lost its here-document would read as a command that was never run."""
    written = set(command.split("\n"))
    return "\n".join(line for line in script.split("\n") if line in written).strip()


def _without_documents(command: str) -> tuple[str, list[str]]:
    script, documents, at = "", [], 0
    while "<<" in command and (match := _HEREDOC.search(command, at)):
        end = command.find(f"\n{match[1]}", match.end() - 1)
        if end < 0:
            break
        script += command[at : match.start()] + match[2]
        documents.append(command[match.end() : end])
        at = end + 1 + len(match[1])
    return (script + command[at:])[:MAX_COMMAND_CHARS], documents


def _pipelines(script: str) -> list[Pipeline]:
    pipelines: list[Pipeline] = [[[]]]
    for word in _WORD.findall(script.replace("\\\n", " ")):
        if word in ("&&", "||", ";", "\n"):
            pipelines.append([[]])
        elif word == "|":
            pipelines[-1].append([])
        else:
            pipelines[-1][-1].append(word.strip("'\"") if word[0] in "'\"" else word)
    return [pipeline for pipeline in pipelines if all(pipeline) and pipeline[0][0][:1] != "#"]


def _changes(pipeline: Pipeline, documents: list[str]) -> Iterator[Change]:
    text = documents[0] if len(documents) == 1 and pipeline[0][0] in ("cat", "tee") else None
    for words in pipeline:
        program, *rest = words
        for word, target in zip(words, rest, strict=False):
            if word in (">", ">>") and _paths([target]) and not target.startswith("/dev/"):
                yield Change(target, None if word == ">" else "", text)
        if program == "tee":
            yield from (Change(path, "" if "-a" in rest else None, text) for path in _paths(rest))
        elif program in ("sed", "perl") and any(re.match(r"-\w?i|--in-place", w) for w in rest):
            yield from (Change(path) for path in _paths(rest[_script_words(words) :]))
        elif program in ("rm", "mv") or words[:2] in (["git", "rm"], ["git", "mv"]):
            yield from (Change(path, None) for path in _paths(rest[program == "git" :]))
        elif program == "cp" and len(paths := _paths(rest)) == 2:
            yield Change(paths[1], None)
        elif words[:2] == ["git", "restore"] or words[:2] == ["git", "checkout"]:
            named = [] if "--staged" in rest or "-b" in rest else _paths(rest[1:])
            yield from (Change(path) for path in named if re.search(r"\.[a-zA-Z]\w*$", path))


def _script_words(words: list[str]) -> int:
    """How many of a program's arguments come before its files."""
    if words[0] not in ("sed", "perl"):
        return 0
    return next((n for n, word in enumerate(words) if n and word[:1] not in ("-", "")), 0)


def _paths(words: list[str]) -> list[str]:
    redirect = next((n for n, word in enumerate(words) if ">" in word[:2]), len(words))
    return [word for word in words[:redirect] if _PLAIN_PATH.fullmatch(word)]


def _first_line(pipeline: Pipeline) -> int:
    program, *rest = pipeline[0]
    if len(pipeline) > 1 or program == "tail":
        return 0
    if program != "sed":
        return 1
    return next((int(match[1]) for word in rest if (match := _SED_RANGE.fullmatch(word))), 0)


def _only_looks(words: list[str]) -> bool:
    return words[0] in _LOOKERS or (words[0] == "git" and not _GIT_LOOKERS.isdisjoint(words[1:4]))
