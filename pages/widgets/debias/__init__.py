"""The parts of the Debias page, some of which the tour shares."""
