"""The text, HTML and plots of a stability assessment."""
