"""Backfold: context compaction for LLM agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from backfold.async_compactor import AsyncCompactor as AsyncCompactor
    from backfold.compactor import Compactor as Compactor
    from backfold.core.archive import Hit as Hit
    from backfold.core.errors import AddressError as AddressError
    from backfold.core.errors import BackfoldError as BackfoldError
    from backfold.core.errors import BudgetError as BudgetError
    from backfold.core.errors import FormatError as FormatError
    from backfold.core.errors import LimitError as LimitError
    from backfold.core.errors import SettingsError as SettingsError
    from backfold.core.errors import StoreError as StoreError
    from backfold.core.errors import SummaryError as SummaryError
    from backfold.engine.prepared import Prepared as Prepared
    from backfold.policies.fold import Fold as Fold
    from backfold.proxy.transport import AsyncTransport as AsyncTransport
    from backfold.proxy.transport import Transport as Transport
    from backfold.session import Session as Session
    from backfold.summarizers import Endpoint as Endpoint
    from backfold.summarizers import Reply as Reply
    from backfold.summarizers import Summarizer as Summarizer

__version__ = "0.1.0"

# Loaded on first use, so that `backfold --help` pays for none of them.
_HOMES = {
    "AddressError": "core.errors",
    "AsyncCompactor": "async_compactor",
    "AsyncTransport": "proxy.transport",
    "BackfoldError": "core.errors",
    "BudgetError": "core.errors",
    "Compactor": "compactor",
    "Endpoint": "summarizers",
    "Fold": "policies.fold",
    "FormatError": "core.errors",
    "Hit": "core.archive",
    "LimitError": "core.errors",
    "Prepared": "engine.prepared",
    "Reply": "summarizers",
    "Session": "session",
    "SettingsError": "core.errors",
    "StoreError": "core.errors",
    "Summarizer": "summarizers",
    "SummaryError": "core.errors",
    "Transport": "proxy.transport",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'backfold' has no attribute {name!r}")
    return getattr(import_module(f"backfold.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
