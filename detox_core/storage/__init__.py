"""Saved studies and exported models."""
