"""Errors, notices, atomic files, the cache, devices and the job scheduler."""
