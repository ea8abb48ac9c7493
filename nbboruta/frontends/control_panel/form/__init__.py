"""The panel's input form."""
