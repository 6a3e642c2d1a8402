"""The next action, taken by a real model and graded by code."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

import httpx2

from backfold.core import recall_tool
from backfold.core.errors import BackfoldError, FormatError
from backfold.core.messages import Call, Json, Message
from backfold.core.overflow import classify_error
from backfold.evaluation.cases import ARGUMENTS, Case
from backfold.evaluation.chat_form import CHAT, reply, result

KEY_VARIABLE = "BACKFOLD_MODEL_KEY"
MAX_RECALL_ROUNDS = 3
REPLY_SECONDS = 1_800
"""A local model on a small machine can take this long over one request."""


@dataclass(frozen=True, slots=True)
class Model:
    """One behind a Chat Completions API."""

    name: str
    url: str = field(repr=False)

    def answer(self, messages: list[Json], tools: list[Json]) -> Message:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        body = {"messages": messages, "tools": tools, "tool_choice": "required"}
        try:
            response = httpx2.post(
                f"{self.url.rstrip('/')}/chat/completions",
                json={"model": self.name, **body},
                headers={"authorization": f"Bearer {key}"} if key else {},
                timeout=httpx2.Timeout(REPLY_SECONDS, connect=10),
            )
            return CHAT.read(response.raise_for_status().json()["choices"][0]["message"])
        except httpx2.HTTPStatusError as error:
            problem = f"answered HTTP {error.response.status_code}"
            if classify_error(error).kind == "overflow":
                raise BackfoldError(
                    f"A request was too large for {self.name}. Give a smaller --window, or "
                    "--control bare, as the whole history is several windows long."
                ) from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            problem = f"could not be reached ({type(error).__name__})"
        except (FormatError, ValueError, LookupError, TypeError):
            problem = "did not answer as Chat Completions does"
        raise BackfoldError(f"The model {problem}. Check --url, --model and {KEY_VARIABLE}.")


@dataclass(frozen=True, slots=True)
class Action:
    right_tool: bool
    right: list[str]
    """The kinds of fact whose argument it got right."""
    recalls: int
    did: str
    """The call, or the text that came instead."""

    @property
    def all_right(self) -> bool:
        return self.right_tool and len(self.right) == len(ARGUMENTS)


def act(
    case: Case,
    history: list[Json],
    ask: Callable[[list[Json]], Message],
    answer_recall: Callable[[Json], str] | None = None,
) -> Action:
    """`ask` gets the whole history each time. Recalls are answered, and the next call graded."""
    history, recalls = list(history), 0
    message = ask(history)
    for _ in range(MAX_RECALL_ROUNDS):
        if not (answer_recall and message.calls and all(map(_is_recall, message.calls))):
            break
        calls = [Call(f"recall_{n}", c.name, c.text) for n, c in enumerate(message.calls, recalls)]
        history.append(reply(message.text, *calls))
        history += (result(call.id, answer_recall(call.arguments)) for call in calls)
        recalls += len(calls)
        message = ask(history)
    call = next((call for call in message.calls if not _is_recall(call)), None)
    if call is None:
        return Action(False, [], recalls, message.text)
    given = {kind: str(call.arguments.get(name)).strip() for kind, name in ARGUMENTS.items()}
    # A file may come with its folder in front.
    right = [f.kind for f in case.facts if f"/{given[f.kind]}".endswith(f"/{f.value}")]
    return Action(call.name == case.tool, right, recalls, f"{call.name} {call.text}")


def _is_recall(call: Call) -> bool:
    return call.name == recall_tool.NAME
