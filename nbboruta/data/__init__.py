"""The encoded problem, its schema and target, and samples and splits of its rows."""
