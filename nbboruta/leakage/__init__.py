"""Detect target leakage: screen with sorts, and confirm with held-out fits."""
