"""Analyses that go beyond one audit or correction."""
