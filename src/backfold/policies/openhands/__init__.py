"""`openhands`: the summarising condenser of the OpenHands SDK 1.51.0."""

from backfold.policies.openhands.policy import OpenHands

__all__ = ["OpenHands"]
