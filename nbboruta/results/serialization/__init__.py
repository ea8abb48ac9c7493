"""The stored format of results: its schema, JSON files, pickles and migrations."""
