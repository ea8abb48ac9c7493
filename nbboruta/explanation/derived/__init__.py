"""Explain a timestamp, text or vector column through its derived features."""
