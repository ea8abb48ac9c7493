"""Search for a subset of features by its cross-validated score."""
