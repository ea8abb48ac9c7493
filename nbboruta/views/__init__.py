"""Pure functions from results to HTML, text and figures."""
