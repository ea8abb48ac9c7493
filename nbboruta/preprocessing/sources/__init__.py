"""Detect artifacts of the file or spreadsheet that a table was read from."""
