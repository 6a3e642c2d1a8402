"""The policies: each decides when to cut and what stays. The engine does the rest."""

from collections.abc import Callable

from backfold.core.errors import SettingsError
from backfold.core.policy import Policy
from backfold.policies.cline import Cline, ClineBasic
from backfold.policies.deepagents import DeepAgents, Size
from backfold.policies.fold import Fold
from backfold.policies.opencode import OpenCodeV1, OpenCodeV2
from backfold.policies.openhands import OpenHands
from backfold.policies.passive import Passive
from backfold.policies.pi import Pi

__all__ = [
    "POLICIES",
    "Cline",
    "ClineBasic",
    "DeepAgents",
    "Fold",
    "OpenCodeV1",
    "OpenCodeV2",
    "OpenHands",
    "Passive",
    "Pi",
    "Size",
    "policy_named",
]

POLICIES: dict[str, Callable[[], Policy]] = {
    policy.name: policy
    for policy in (
        Fold,
        Pi,
        OpenCodeV1,
        OpenCodeV2,
        DeepAgents,
        Cline,
        ClineBasic,
        OpenHands,
        Passive,
    )
}


def policy_named(name: str) -> Policy:
    if name not in POLICIES:
        raise SettingsError(f"There is no policy {name!r}. Choose from: {', '.join(POLICIES)}.")
    return POLICIES[name]()
