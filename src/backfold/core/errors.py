"""Every error Backfold raises, split by what the caller can do about it."""


class BackfoldError(Exception):
    """The base of all our errors. The message names the cause and the next step."""


class SettingsError(BackfoldError, ValueError):
    """The settings are wrong or incomplete."""


class FormatError(BackfoldError, ValueError):
    """A request or a file is not in the format that was expected."""


class LimitError(BackfoldError, ValueError):
    """The input is past one of Backfold's own stated limits."""


class BudgetError(BackfoldError):
    """No request can be made to fit."""


class AddressError(BackfoldError, LookupError):
    """An address leads to nothing that this owner has stored."""


class StoreError(BackfoldError):
    """The store could not be read or written. Nothing was committed."""


class SummaryError(BackfoldError):
    """The summariser gave no whole summary."""


def needs_extra(what: str, extra: str) -> str:
    return f"{what} needs the {extra} extra. In Backfold's folder, run: pip install '.[{extra}]'"
