"""Where in a picture the evidence lies: maps, overlays and region measures."""
