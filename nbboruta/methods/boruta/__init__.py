"""Boruta's loop and its decision rules."""
