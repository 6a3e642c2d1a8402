"""Measuring what compaction costs: by replaying sessions, and by planting facts."""
