"""Numbers only: counts per group, and the rates, gaps, intervals and tests that derive from them."""
