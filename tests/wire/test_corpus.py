import pytest

from tests.support.shared import SHARED, needs_shared
from tests.wire.replay import FAILURES, replay


@needs_shared
@pytest.mark.parametrize("format", ["anthropic", "responses", "gemini"])
@pytest.mark.parametrize(
    ("name", "window"), [("claude-branch-review", 64_000), ("codex-extension", 128_000)]
)
def test_real_sessions_stay_valid_and_within_the_window(name, window, format):
    counts = replay(SHARED / "corpus" / "chat" / f"{name}.json.gz", format, window)
    assert counts["cuts"] and not any(counts[failure] for failure in FAILURES)
