"""The plots of a selection's features."""
