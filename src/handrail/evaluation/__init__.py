"""Judging a fitted model on rows with known outcomes."""
