"""Comparing new rows with the training table's summaries."""
