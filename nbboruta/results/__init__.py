"""The immutable result of a selection, its diagnostics and its serialization."""
