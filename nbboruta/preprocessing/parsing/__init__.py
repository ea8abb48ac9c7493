"""Infer the type of each column, and parse its values."""
