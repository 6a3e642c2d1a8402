"""A conversation whose history Backfold owns."""

from backfold.session.session import Session

__all__ = ["Session"]
