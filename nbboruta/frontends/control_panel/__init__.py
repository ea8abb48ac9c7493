"""The ipywidgets control panel."""
