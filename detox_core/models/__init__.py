"""Loading a model, cutting it at a layer, and storing what flows through the cuts."""
