"""The wire formats: how each provider's requests are read, rewritten and checked."""

from backfold.core.errors import SettingsError
from backfold.wire.anthropic import Anthropic
from backfold.wire.base import Wire
from backfold.wire.chat import Chat
from backfold.wire.gemini import Gemini
from backfold.wire.responses import Responses

FORMATS: dict[str, Wire] = {
    wire.name: wire for wire in (Chat(), Responses(), Anthropic(), Gemini())
}


def wire_format(name: str) -> Wire:
    if name not in FORMATS:
        raise SettingsError(f"There is no format {name!r}. Choose from: {', '.join(FORMATS)}.")
    return FORMATS[name]
