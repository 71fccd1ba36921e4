"""From a checkpoint, folder, hub name or program to a module."""
