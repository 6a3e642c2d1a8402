"""`pi`: the compaction of the Pi coding agent 0.99.1."""

from backfold.policies.pi.policy import Pi

__all__ = ["Pi"]
