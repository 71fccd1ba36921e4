"""Where a network encodes age, gender and race (arXiv 2506.03664): probes and topographic maps."""
