"""What the cells of a column mean: categories, numbers, ranges, labels and unknowns."""
