"""Sentences about an audit or a change."""
