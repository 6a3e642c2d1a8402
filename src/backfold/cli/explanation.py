"""How `explain` looks in a terminal. Every string goes through `_text`, so none is obeyed."""

import io
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from backfold.cli.terminal import harmless, print_exactly
from backfold.core.archive import address
from backfold.core.quoting import one_line
from backfold.inspection import texts, wording
from backfold.inspection.account import Line, lines
from backfold.inspection.sizes import KINDS
from backfold.inspection.timeline import Step, Timeline
from backfold.inspection.tracing import Loss, Trace, losses

PIPE_WIDTH, MAX_WIDTH, BAR_WIDTH = 110, 140, 24
RUN_ENDS = 2
"""Of a run of messages with one fate, how many are listed at each end."""
MAX_RUNS, MAX_CUTS, MAX_LOSSES, MAX_HOLDERS = 12, 4, 4, 8
_LEVELS = "▁▂▃▄▅▆▇█"
_COLOURS = {
    **dict.fromkeys(("unrecorded", "system", "tools", "archived", "unsent"), "bright_black"),
    **dict.fromkeys(("summary", "summarised", "added"), "magenta"),
    **dict.fromkeys(("user", "shortened"), "yellow"),
    **dict.fromkeys(("replies", "reasoning"), "cyan"),
    "results": "blue",
    "kept": "green",
    "cleared": "red",
}


@contextmanager
def headed(timeline: Timeline) -> Iterator[Console]:
    """A console with the session named on it. A pipe gets UTF-8 whatever the locale."""
    terminal = sys.stdout.isatty()
    width = min(Console().width, MAX_WIDTH) if terminal else PIPE_WIDTH
    piped = None if terminal else io.StringIO()
    console = Console(file=piped, width=width, markup=False, emoji=False, highlight=False)
    model = f"  {one_line(timeline.source.model, 60)}" if timeline.source.model else ""
    console.print(_text(timeline.transcript.name, "bold") + _text(model, "dim"))
    console.print(_text(wording.headline(timeline)))
    for note in timeline.transcript.notes:
        console.print(_text(note, "yellow"))
    console.print()
    yield console
    if piped:
        text = "".join(f"{line.rstrip()}\n" for line in piped.getvalue().split("\n")[:-1])
        print_exactly(text)


def print_step(console: Console, timeline: Timeline, step: Step, everything: bool) -> None:
    listed = lines(timeline, step)
    if len(timeline.steps) > 1:
        console.print(*_sparkline(timeline, step, console.width - 20), "", sep="\n")
    console.print(_step_title(timeline, step), _tokens(step, listed), _sides(listed, everything))
    console.print()
    _print_cuts(console, timeline, step, everything)


def print_trace(
    console: Console, timeline: Timeline, step: Step, found: Trace, recovery: str | None
) -> None:
    if not (found.holders or found.passages or found.in_system):
        console.print(_text(f"Nothing holds that text up to step {step.number}. Try fewer words."))
        return
    for passage in found.passages:
        how = f"with {passage.address}" if passage.address else "by an edit of this request"
        how = f"at cut {passage.cut}" if passage.cut else how
        colour = "green" if passage.event == "entered" else "red"
        event = _text(f"{passage.event} the request {how}", colour)
        console.print(_text(f"Step {passage.step:>4}  ", "dim") + event)
    where = "in the system text" if found.in_system else "in the request"
    verdict = f"At step {step.number} it is {'' if found.present else 'not '}{where}."
    console.print(_text(verdict, "bold"))
    if recovery is None:
        return
    fates, table = timeline.fates(step), _grid(4)
    for index in found.holders[-MAX_HOLDERS:]:
        message, outcome = timeline.history[index], fates[index].outcome
        cells = (f"#{index + 1}", "dim"), (address(message), ""), (outcome, _COLOURS[outcome])
        table.add_row(*(_text(*cell) for cell in cells), _text(texts.preview(message)))
    newest = ", the newest of them here" if len(found.holders) > MAX_HOLDERS else ""
    console.print(_text(f"\nStored in {wording.counted(len(found.holders), 'message')}{newest}:"))
    console.print(Padding(table, (0, 0, 1, 2), expand=False))
    console.print(_text("Get it back: ") + _text(recovery, "bold"), soft_wrap=True)


def _text(text: str, style: str = "") -> Text:
    return Text.assemble((harmless(text), style))


def _grid(columns: int) -> Table:
    """Its last column takes what room is left."""
    fixed = (Column(no_wrap=True) for _ in range(columns - 1))
    return Table.grid(*fixed, Column(no_wrap=True, ratio=1), padding=(0, 2), expand=True)


def _sparkline(timeline: Timeline, step: Step, room: int) -> tuple[Text, Text]:
    totals = [each.sizes.total() for each in timeline.steps]
    width = max(1, min(room, len(totals)))
    columns = [0] * width
    for index, total in enumerate(totals):
        at = index * width // len(totals)
        columns[at] = max(columns[at], total)
    peak, marks = max(totals), [" "] * width
    for cut in timeline.cuts:
        marks[(cut.step - 1) * width // len(totals)] = str(cut.number) if cut.number < 10 else "+"
    marks[(step.number - 1) * width // len(totals)] = "^"
    bars = "".join(_LEVELS[total * (len(_LEVELS) - 1) // max(1, peak)] for total in columns)
    return _text(bars, "blue") + _text(f"  peak {peak:,}", "dim"), _text("".join(marks), "magenta")


def _step_title(timeline: Timeline, step: Step) -> Text:
    is_last = step is timeline.steps[-1]
    what = "the next request" if is_last else f"the request for message #{step.length + 1}"
    size = f": {wording.step_size(step)}"
    size += f", in a window of {timeline.window:,}" if timeline.window else ""
    return _text(f"Step {step.number}, {what}", "bold") + _text(size)


def _tokens(step: Step, listed: list[Line]) -> Padding:
    tools = Counter[str]()
    for line in listed:
        if line.row.message.results and line.in_request:
            tools[line.label] += line.in_request
    remarks = {
        "results": ", ".join(f"{name} {tokens:,}" for name, tokens in tools.most_common(4)),
        "unrecorded": "counted by the provider, and not in the file",
    }
    table, total = _grid(4), max(1, step.sizes.total())
    for kind in KINDS:
        if tokens := step.sizes[kind]:
            bar = "━" * round(BAR_WIDTH * tokens / total) or "╸"
            figures = f"{tokens:>9,} {tokens / total:>4.0%}"
            cells = (kind, ""), (bar, _COLOURS[kind]), (figures, ""), (remarks.get(kind, ""), "dim")
            table.add_row(*(_text(*cell) for cell in cells))
    return Padding(table, (0, 0, 1, 2))


def _sides(listed: list[Line], everything: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, expand=True, padding=0)
    table.add_column("#", justify="right", no_wrap=True)
    table.add_column("Stored history", no_wrap=True, ratio=2)
    for heading in ("tokens", " Working view", " Request"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column(" Fate", no_wrap=True, ratio=1)
    for run in [[line] for line in listed] if everything else _runs(listed):
        first, fates = run[0], Counter(line.fate for line in run)
        if len(run) == 1:
            label = _text(f"{one_line(first.label, 12):<13}", "red" if first.failed else "bold")
            label = _text(f"{first.address or '':<14}", "dim") + label if everything else label
            about = label + _text(texts.preview(first.row.message))
        else:
            about = _text(f"… {len(run):,} more", "dim")
        reason = first.reason if all(line.reason == first.reason for line in run) else ""
        fate = _text(f" {first.fate}", _COLOURS[first.fate]) + _text(f" {reason}", "dim")
        if len(fates) > 1:
            fate = _text(" " + ", ".join(f"{n:,} {name}" for name, n in fates.items()), "dim")
        number = _text(str(first.number or "+") if len(run) == 1 else "", "dim")
        table.add_row(number, about, *_sums(run), fate)
    table.add_section()
    table.add_row("", _text("All messages", "bold"), *_sums(listed, "bold"), "")
    return table


def _sums(run: Sequence[Line], style: str = "") -> Iterator[Text]:
    for sizes in zip(*((x.stored, x.in_view, x.in_request) for x in run), strict=True):
        total = sum(filter(None, sizes))
        yield _text(f"{total:,}", style) if total else _text("·", "dim")


def _runs(listed: list[Line]) -> Iterator[list[Line]]:
    """Single lines, and stretches to show as one."""
    runs = [list(run) for _, run in groupby(listed, lambda line: line.fate)]
    if len(runs) > MAX_RUNS:
        half = MAX_RUNS // 2
        runs[half:-half] = [[line for run in runs[half:-half] for line in run]]
    for run in runs:
        if len(run) <= 2 * RUN_ENDS + 1:
            yield from ([line] for line in run)
        else:
            yield from ([line] for line in run[:RUN_ENDS])
            yield run[RUN_ENDS:-RUN_ENDS]
            yield from ([line] for line in run[-RUN_ENDS:])


def _print_cuts(console: Console, timeline: Timeline, step: Step, everything: bool) -> None:
    if not timeline.cuts:
        hint = "" if timeline.policy else " To see what one would do, add --policy fold --window N."
        console.print(_text(f"No cut was made.{hint}"))
        return
    lost = losses(timeline)
    start = max(0, timeline.stages[step.stage].cuts - MAX_CUTS)
    shown = timeline.cuts if everything else timeline.cuts[start : start + MAX_CUTS]
    for cut in shown:
        title = _text(f"Cut {cut.number}, before step {cut.step}", "bold magenta")
        console.print(title + _text(f": {wording.cut_effect(cut)}"))
        own = sorted(lost.get(cut.number, []), key=lambda loss: loss.regained)
        told = _text(f"{wording.cut_trigger(cut)}\n{wording.cut_losses(own)}")
        console.print(Padding(told, (0, 0, 0, 2), expand=False))
        console.print(Padding(_losses(own if everything else own[:MAX_LOSSES]), (0, 0, 1, 4)))
    rest = f"{len(shown)} of {len(timeline.cuts)} cuts. " if len(shown) < len(timeline.cuts) else ""
    more = "--at STEP, --all, --find TEXT, --show ADDRESS and --request show more."
    console.print(_text(rest + more, "dim"))


def _losses(lost: list[Loss]) -> Table:
    table = _grid(4)
    for loss in lost:
        state = _text("seen again", "yellow") if loss.regained else _text("missing", "red")
        where = _text(f"step {loss.step}", "dim"), state, _text(loss.address, "dim")
        table.add_row(*where, _text(one_line(loss.text, texts.PREVIEW_CHARS)))
    return table
