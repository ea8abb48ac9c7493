"""Detect unusable columns, duplicate or synthetic rows, and dependence between rows."""
