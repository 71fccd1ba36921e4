"""The parts of the Reconstruction page."""
