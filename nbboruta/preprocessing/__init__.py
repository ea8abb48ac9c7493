"""Convert the user's table, target and options to a `Dataset`."""
