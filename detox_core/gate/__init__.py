"""The release gate: its rules, baselines and verdict."""
