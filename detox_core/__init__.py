"""Find, show and remove bias in image models."""
