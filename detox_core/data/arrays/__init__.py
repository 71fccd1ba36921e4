"""Data handed over from Python: arrays, frames and loaders."""
