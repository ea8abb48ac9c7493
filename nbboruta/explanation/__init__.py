"""Effect sizes, and the sentences and plot data that explain each decision."""
