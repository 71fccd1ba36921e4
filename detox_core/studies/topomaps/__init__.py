"""Neuron activation profiles of groups, as topographic maps."""
