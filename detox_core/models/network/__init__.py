"""A module as stages that can be cut, and the pass over the pictures."""
