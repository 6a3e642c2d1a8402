"""`fold`, the default policy."""

from backfold.policies.fold.policy import Fold

__all__ = ["Fold"]
