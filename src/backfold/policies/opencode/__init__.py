"""`opencode-v1` and `opencode-v2`: the two compaction paths of OpenCode 1.18.33."""

from backfold.policies.opencode.v1 import OpenCodeV1
from backfold.policies.opencode.v2 import OpenCodeV2

__all__ = ["OpenCodeV1", "OpenCodeV2"]
