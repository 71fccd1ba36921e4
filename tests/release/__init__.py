"""What release 0.1.0 promised: its commands, addresses and Python names.

The files in `recorded/` were written by that release, so they are never recorded again. Later releases
may add to what they hold. These tests use only released names, and no helper from outside this folder.
"""
