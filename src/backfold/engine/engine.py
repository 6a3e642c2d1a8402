"""read -> find checkpoint -> project -> measure -> [plan -> gate -> commit] -> lower

The methods that may need a summary are generators. A driver answers them, with or without
`await`, so that all the logic is here, once.
"""

import re
from collections.abc import Generator, Hashable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from hashlib import blake2b
from typing import Any, TypeAlias

from backfold.core import recall_tool
from backfold.core.budgets import check_sizes
from backfold.core.checkpoint import Checkpoint, entries_of, project
from backfold.core.errors import BackfoldError, BudgetError, FormatError
from backfold.core.history import History, snapshot
from backfold.core.messages import Json, to_bytes
from backfold.core.overflow import Refusal
from backfold.core.policy import Policy, Situation, SummaryRequest
from backfold.core.rows import Row, kept
from backfold.core.step import Decision, decide
from backfold.core.tokens import Counter, Usage
from backfold.core.view import View
from backfold.engine.binding import Binding, frame_of, recall_schema, with_recall
from backfold.engine.chains import Chains
from backfold.engine.knowledge import Knowledge
from backfold.engine.narrator import Narrator
from backfold.engine.prepared import Options, Prepared, Step
from backfold.policies import Fold, Passive
from backfold.store import Archive
from backfold.wire.base import Request, Wire

Stepping: TypeAlias = Generator[SummaryRequest, str, Prepared]

MAX_RECOVERIES = 3
BLIND_SHRINK = 0.8
"""What a refused request is cut to, at most, when the refusal gives no number to go by."""


@dataclass(frozen=True, slots=True)
class _Resume:
    """Where the last step on a chain left off."""

    length: int
    checkpoint: Checkpoint | None
    view: View


class Engine:
    def __init__(
        self,
        *,
        wire: Wire,
        policy: Policy,
        archive: Archive,
        count: Counter,
        window: int | None,
        reserve: int | None,
        budget: int | None,
        narrator: Narrator | None,
    ) -> None:
        check_sizes(window, reserve, budget)
        self.wire, self.policy, self.archive = wire, policy, archive
        self.settings = _fingerprint((wire.name, policy, window, reserve, budget))
        self.chains = Chains(wire.read)
        self._fallback = policy if isinstance(policy, Fold) else Fold()
        self._count, self._window, self._reserve, self._budget = count, window, reserve, budget
        self._knowledge = Knowledge(count)
        self._narrator = narrator if isinstance(policy, Fold) else None

    def prepare(self, body: Json, options: Options) -> Stepping:
        if isinstance(body, dict) and self.wire.held_by_server(body):
            return Prepared(request=body)
        request = self.wire.open(body)
        return (yield from self._step(request, options, self.situation(request, options)))

    def observe(self, prepared: Prepared, usage: Usage | None) -> bool:
        """Learn from reported usage. `False` means the server seems to have cut the request."""
        step = prepared.step
        if step is None or usage is None or self.wire.edited_by_server(step.source.body):
            return True
        situation = step.before
        context = _context(step.options.owner, step.source, situation.frame.digest, step.checkpoint)
        return self._knowledge.observe(
            situation.model, situation.history, context, step.weight, usage
        )

    def recover(self, prepared: Prepared, refusal: Refusal) -> Stepping:
        """A strictly smaller request, after the provider refused this one."""
        step = prepared.step
        if step is None or isinstance(self.policy, Passive):
            raise BudgetError(
                "The provider refused the request as too large, and Backfold may not change it. "
                "Send the whole history, under a policy that compacts."
            )
        if step.recoveries >= MAX_RECOVERIES:
            raise BudgetError(
                f"The provider still refuses the request after {MAX_RECOVERIES} cuts, at about "
                f"{prepared.tokens:,} tokens. Set a smaller window, or ask for a shorter reply."
            )
        if refusal.kind == "bound_reasoning":
            recovered = self._without_reasoning(step)
        else:
            recovered = yield from self._shrink(prepared, step, refusal)
        assert recovered.step is not None
        return replace(recovered, step=replace(recovered.step, recoveries=step.recoveries + 1))

    def record(self, step: Step, rows: list[Row], reason: str, like: Checkpoint | None) -> Prepared:
        """Make `rows` the view from here on, with no policy and no gate: an undo, for instance."""
        situation = self.situation(step.source, step.options)
        checkpoint = self._checkpoint(situation, rows, like, reason)
        self._commit(step.options.owner, situation.history, checkpoint)
        situation = self.situation(step.source, step.options)
        return self._prepared(
            step.source, step.options, situation, situation.checkpoint, situation.view
        )

    def extend(self, prepared: Prepared, hidden: list[Row]) -> Prepared:
        """The request that goes on with rows which the caller has not seen. Nothing is stored."""
        step = prepared.step
        assert step is not None
        view = step.view.extended(hidden, self.wire.grammar, self._count)
        return self._prepared(step.source, step.options, step.before, step.checkpoint, view)

    def splice(
        self, prepared: Prepared, hidden: list[Row], reply: Sequence[Json], replaced: int
    ) -> None:
        """Record that `hidden` stands in for the first `replaced` items of the caller's `reply`."""
        step = prepared.step
        assert step is not None and step.checkpoint is not None
        history = self.chains.history(step.options.owner, [*step.source.items, *reply])
        rows = project(step.before.history, step.checkpoint, self.wire.read) + hidden
        entries = entries_of(rows + kept(history, len(step.before.history) + replaced))
        newest = self.archive.newest(step.options.owner, self.settings, [history.head])
        checkpoint = replace(
            step.checkpoint,
            head=history.head,
            length=len(history),
            generation=newest[1] + 1 if newest else 0,
            entries=entries,
        )
        self._commit(step.options.owner, history, checkpoint)

    def situation(self, request: Request, options: Options) -> Situation:
        """Everything that a policy is shown: read, found, projected and measured."""
        if not request.items:
            raise FormatError("The request has only system text. Add a user message.")
        history = self.chains.history(options.owner, request.items)
        frame = frame_of(self.wire, request, history.chain, self._count)
        if options.offer_recall and not recall_tool.offered_as(frame.tool_names):
            frame = with_recall(frame, self.wire, self._count)
        checkpoint, view = self._resume(options.owner, history)
        sizes = (options.window or self._window, self._reserve, self._budget)
        budgets = self._knowledge.budgets(self.wire, request, *sizes, frame.chars)
        meter = self._knowledge.meter(request.model)
        context = _context(options.owner, request, frame.digest, checkpoint)
        anchor = self._knowledge.anchor(history, checkpoint.length if checkpoint else 0, context)
        return Situation(
            history=history,
            checkpoint=checkpoint,
            view=view,
            frame=frame,
            budgets=budgets,
            meter=meter,
            tokens=meter.measure(frame.weight + view.load.weight, anchor)[1],
            anchor=anchor,
            model=request.model,
            max_output=request.max_output,
            cause=options.cause,
            focus=options.focus,
            pins=options.pins,
            recall_tool=recall_tool.offered_as(frame.tool_names),
            narrative=self._narrator.ready(history) if self._narrator else None,
        )

    def _resume(self, owner: str, history: History) -> tuple[Checkpoint | None, View]:
        last: _Resume | None = history.chain.memo.get("resume")
        if last is not None and last.length <= len(history):
            # Another process may have cut since, or forgotten the conversation.
            ids = [last.checkpoint.head] if last.checkpoint else []
            ids += [message.id for message in history[last.length - 1 :]]
            if self.archive.newest(owner, self.settings, ids) == _key(last.checkpoint):
                new = kept(history, last.length)
                view = last.view.extended(new, self.wire.grammar, self._count)
                history.chain.memo["resume"] = _Resume(len(history), last.checkpoint, view)
                return last.checkpoint, view
        key = self.archive.newest(owner, self.settings, [message.id for message in history])
        checkpoint = key and self.archive.checkpoint(owner, key[0], self.settings, key[1])
        return checkpoint, self._project(history, checkpoint)

    def _project(self, history: History, checkpoint: Checkpoint | None) -> View:
        rows = project(history, checkpoint, self.wire.read)
        view = View.empty(changed=checkpoint is not None).extended(
            rows, self.wire.grammar, self._count
        )
        history.chain.memo["resume"] = _Resume(len(history), checkpoint, view)
        return view

    def _step(self, request: Request, options: Options, situation: Situation) -> Stepping:
        decision = Decision()
        if not isinstance(self.policy, Passive):
            binding = Binding(self.wire, request)
            decision = yield from decide(situation, self.policy, self._fallback, binding)
        checkpoint, view, draft = situation.checkpoint, situation.view, decision.draft
        if draft is not None:
            view = draft.outgoing
        if draft is not None and draft.lasting is not None:
            checkpoint = self._cut(request, situation, decision)
            if not options.dry_run:
                stored = self._commit(options.owner, situation.history, checkpoint)
                if stored is not checkpoint:  # A racing process won: go on from its cut.
                    options = replace(options, cause="auto")
                    return (
                        yield from self._step(request, options, self.situation(request, options))
                    )
                history = situation.history
                history.chain.memo["resume"] = _Resume(len(history), checkpoint, draft.lasting)
        elif draft is not None and not options.dry_run:
            self.archive.save(options.owner, self.wire.name, situation.history)
        elif self._narrator and not options.dry_run:
            self._narrator.consider(situation)
        return self._prepared(request, options, situation, checkpoint, view, decision.objection)

    def _cut(self, request: Request, situation: Situation, decision: Decision) -> Checkpoint:
        draft = decision.draft
        assert draft is not None and draft.lasting is not None
        shown = {row.index for row in draft.lasting.rows}
        left = [row.index for row in situation.rows if row.index not in shown]
        dropped = [request.items[index] for index in left if index is not None]
        earlier = situation.checkpoint.carried if situation.checkpoint else None
        return replace(
            self._checkpoint(situation, draft.lasting.rows, None, draft.plan.reason),
            policy=decision.policy,
            objection=decision.objection,
            tokens_after=draft.tokens,
            state=snapshot(draft.plan.state),
            carried=self.wire.carry(dropped, earlier),
        )

    def _checkpoint(
        self, situation: Situation, rows: list[Row], like: Checkpoint | None, reason: str
    ) -> Checkpoint:
        history, current = situation.history, situation.checkpoint
        weight = situation.frame.weight + situation.view.load.weight
        length, least = len(history), current.length if current else 1
        # A system message at the very end may be a reminder that the next request leaves out.
        while length > least and len(rows) > 1 and _is_kept_system(rows[-1], length - 1):
            rows, length = rows[:-1], length - 1
        head = history[length - 1].id
        return Checkpoint(
            head=head,
            length=length,
            generation=current.generation + 1 if current and current.head == head else 0,
            entries=entries_of(rows),
            policy=like.policy if like else self.policy.name,
            reason=reason,
            tokens_before=situation.meter.measure(weight, situation.anchor)[0],
            tokens_after=like.tokens_after if like else 0,
            state=like.state if like else {},
            carried=like.carried if like else None,
        )

    def _commit(self, owner: str, history: History, checkpoint: Checkpoint) -> Checkpoint:
        return self.archive.commit(owner, self.wire.name, self.settings, history, checkpoint)

    def _prepared(
        self,
        request: Request,
        options: Options,
        situation: Situation,
        checkpoint: Checkpoint | None,
        view: View,
        objection: str = "",
    ) -> Prepared:
        body, changed = request.body, view.mended is not None
        if changed:
            body = self.wire.lower(request, view.sent, checkpoint.carried if checkpoint else None)
            if options.offer_recall and checkpoint and not self._offers_recall(request):
                body = self.wire.with_tool(body, recall_schema(self.wire))
        compacted = checkpoint is not situation.checkpoint
        weight = situation.frame.weight + view.load.weight
        return Prepared(
            request=body,
            tokens=situation.meter.measure(weight, None if compacted else situation.anchor)[0],
            changed=changed,
            compacted=compacted,
            objection=objection,
            step=Step(
                source=request,
                options=options,
                before=situation,
                view=view,
                checkpoint=checkpoint,
                weight=weight,
            ),
        )

    def _offers_recall(self, request: Request) -> bool:
        names = (name for tool in request.tools for name in self.wire.tool_names(tool))
        return recall_tool.offered_as(names) is not None

    def _shrink(self, prepared: Prepared, step: Step, refusal: Refusal) -> Stepping:
        model, knowledge = step.source.model, self._knowledge
        if refusal.input:
            self.observe(prepared, Usage(refusal.input))
        if refusal.limit:
            knowledge.learn_limit(model, refusal)
        options = replace(step.options, cause="overflow")
        situation = replace(self.situation(step.source, options), view=step.view)
        budgets, load = situation.budgets, step.view.load
        size = situation.meter.measure(step.weight)[0]
        heavy = refusal.kind == "too_large" and bool(load.media)
        blind = not heavy and situation.tokens <= budgets.limit
        if heavy:
            budgets = replace(budgets, max_chars=load.chars // 2)
        elif blind:
            fixed = situation.meter.measure(situation.frame.weight)[1]
            budgets = replace(budgets, limit=fixed + int((size - fixed) * BLIND_SHRINK))
        recovered = yield from self._step(step.source, options, replace(situation, budgets=budgets))
        if heavy:
            knowledge.guess_limit(model, chars=budgets.max_chars + situation.frame.chars)
        elif blind and refusal.kind == "overflow":
            knowledge.guess_limit(model, tokens=budgets.limit)
        return recovered

    def _without_reasoning(self, step: Step) -> Prepared:
        rows = self.situation(step.source, step.options).rows
        if not any(row.message.reasoning for row in rows):
            raise BackfoldError(
                "The provider refuses signed reasoning, but the request holds none that Backfold "
                "knows how to remove. Remove it from the history."
            )
        bare = [row.without_reasoning() for row in rows]
        reason = "the provider refused reasoning bound to another prefix"
        return replace(self.record(step, bare, reason, step.checkpoint), compacted=True)


def _is_kept_system(row: Row, index: int) -> bool:
    return row.index == index and row.original is None and row.message.role == "system"


def _key(checkpoint: Checkpoint | None) -> tuple[str, int] | None:
    return (checkpoint.head, checkpoint.generation) if checkpoint else None


def _context(owner: str, request: Request, frame: int, checkpoint: Checkpoint | None) -> Hashable:
    """All that must be unchanged for an earlier request to be a prefix of this one."""
    return owner, request.model, frame, _key(checkpoint)


def _fingerprint(settings: object) -> str:
    return blake2b(to_bytes(repr(_stable(settings))), digest_size=8).hexdigest()


def _stable(value: Any) -> object:
    """`value` in a form that is the same in every process, and after a setting is added."""
    if is_dataclass(value) and not isinstance(value, type):
        given = {f.name: getattr(value, f.name) for f in fields(value) if f.compare}
        defaults = {f.name: f.default for f in fields(value)}
        changed = {name: v for name, v in given.items() if v != defaults[name] and v != {}}
        return type(value).__name__, _stable(changed)
    if isinstance(value, dict):
        return sorted((str(key), _stable(each)) for key, each in value.items())
    if isinstance(value, set | frozenset):
        return sorted(repr(_stable(each)) for each in value)
    if isinstance(value, list | tuple):
        return [_stable(each) for each in value]
    return re.sub(r" at 0x\w+", "", getattr(value, "__qualname__", None) or repr(value))
