"""Getting a whole summary from a model, or a `SummaryError` that says why not."""

from backfold.summarizers.endpoint import Endpoint
from backfold.summarizers.replies import Reply
from backfold.summarizers.summarizer import Summarizer, SummarizerLike, as_summarizer

__all__ = ["Endpoint", "Reply", "Summarizer", "SummarizerLike", "as_summarizer"]
