"""A network with a correction applied."""
