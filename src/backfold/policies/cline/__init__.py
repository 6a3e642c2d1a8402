"""`cline` and `cline-basic`: the agentic and the basic compaction of Cline 0.0.86."""

from backfold.policies.cline.policy import Cline, ClineBasic

__all__ = ["Cline", "ClineBasic"]
