"""The policies: each decides when to cut and what stays. The engine does the rest."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from backfold.core.errors import SettingsError
from backfold.core.policy import Policy
from backfold.policies.fold import Fold as Fold
from backfold.policies.passive import Passive as Passive

if TYPE_CHECKING:
    from backfold.policies.cline import Cline as Cline
    from backfold.policies.cline import ClineBasic as ClineBasic
    from backfold.policies.deepagents import DeepAgents as DeepAgents
    from backfold.policies.deepagents import Size as Size
    from backfold.policies.opencode import OpenCodeV1 as OpenCodeV1
    from backfold.policies.opencode import OpenCodeV2 as OpenCodeV2
    from backfold.policies.openhands import OpenHands as OpenHands
    from backfold.policies.pi import Pi as Pi

_PATHS = {
    "fold": "fold.Fold",
    "pi": "pi.Pi",
    "opencode-v1": "opencode.OpenCodeV1",
    "opencode-v2": "opencode.OpenCodeV2",
    "deepagents": "deepagents.DeepAgents",
    "cline": "cline.Cline",
    "cline-basic": "cline.ClineBasic",
    "openhands": "openhands.OpenHands",
    "none": "passive.Passive",
}
"""Where each is found. They load on first use, so that a program pays only for its own."""
_HOMES = {"Size": "deepagents"} | {
    name: module for module, name in (path.split(".") for path in _PATHS.values())
}


def policy_named(name: str) -> Policy:
    if name not in _PATHS:
        raise SettingsError(f"There is no policy {name!r}. Choose from: {', '.join(_PATHS)}.")
    policy: Policy = __getattr__(_PATHS[name].partition(".")[2])()
    return policy


POLICIES: dict[str, Callable[[], Policy]] = {name: partial(policy_named, name) for name in _PATHS}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
