"""The parts of the Portraits page."""
