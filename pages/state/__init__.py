"""State that only the dashboard needs. Nothing here draws."""
