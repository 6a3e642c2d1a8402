"""How each wire format replies: whole, as a stream, and with an error."""

from backfold.proxy.dialects.anthropic import Anthropic
from backfold.proxy.dialects.base import Dialect
from backfold.proxy.dialects.chat import Chat
from backfold.proxy.dialects.gemini import Gemini
from backfold.proxy.dialects.responses import Responses

__all__ = ["DIALECTS", "Dialect"]

DIALECTS: dict[str, type[Dialect]] = {
    "chat": Chat,
    "responses": Responses,
    "anthropic": Anthropic,
    "gemini": Gemini,
}
