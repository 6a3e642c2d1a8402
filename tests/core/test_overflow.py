import json

import pytest

from backfold.core.overflow import classify
from tests.support.shared import SHARED, needs_shared


@needs_shared
def test_every_recorded_provider_error_is_read_correctly():
    lines = (SHARED / "vectors" / "overflow-errors.jsonl").read_text("utf-8").splitlines()
    rows = [json.loads(line) for line in lines]
    read = {}
    for row in rows:
        refusal = classify(row["status"], row["body"])
        read[row["id"]] = {
            "overflow": refusal.kind == "overflow",
            "limit": refusal.limit,
            "requested": refusal.requested,
        }
    assert rows
    assert read == {row["id"]: row["expected"] for row in rows}


@pytest.mark.parametrize(
    ("status", "body", "kind", "limit"),
    [
        (400, "Your input exceeds this deployment's context window of 24,576", "overflow", 24_576),
        (500, "engine fault: the prompt is far too long for the loaded model", "overflow", None),
        (413, "<html>nginx</html>", "too_large", None),
        (429, "Too many tokens per minute. The limit is 30000.", "other", None),
        (401, "The key is not valid.", "other", None),
    ],
)
def test_unseen_wordings_follow_the_same_rules(status, body, kind, limit):
    refusal = classify(status, body)
    assert (refusal.kind, refusal.limit) == (kind, limit)
