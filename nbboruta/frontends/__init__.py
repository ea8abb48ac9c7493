"""The user interfaces: the Python API, the scikit-learn selectors, the magic and the panel."""
