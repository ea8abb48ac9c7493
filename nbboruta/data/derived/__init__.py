"""Numeric features that are derived from one source column: calendar parts, tokens, dimensions."""
