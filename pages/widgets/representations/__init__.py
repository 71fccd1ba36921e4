"""The parts of the Representations page."""
