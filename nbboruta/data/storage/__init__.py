"""How the values of a table are stored: densely, sparsely or in a file."""
