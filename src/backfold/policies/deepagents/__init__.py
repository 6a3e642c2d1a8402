"""`deepagents`: the summarisation middleware of Deep Agents 0.7.23."""

from backfold.policies.deepagents.policy import DeepAgents
from backfold.policies.deepagents.sizes import Size

__all__ = ["DeepAgents", "Size"]
