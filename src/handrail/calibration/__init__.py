"""Scoring predictions, and correcting their confidence on held-out rows."""
