"""Detect timestamps, free text and vectors, and fit their extractors."""
