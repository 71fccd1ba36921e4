"""The dashboard's kinds of work: how many of each run at once, and how many results are remembered."""

from threading import Semaphore

from detox_core.base.scheduler import Kind

LIVE = Kind(Semaphore(12), 48)  # follows a slider; a tab has only a few slots for it
VIEW = Kind(Semaphore(4), 48)  # audits, reports and the maps of many pictures
READING = Kind(Semaphore(4), 16)  # opens tables and checkpoints
LONG = Kind(Semaphore(2), 8)  # comparisons, probes, age estimates and training
DRAWING = Kind(Semaphore(1), 4)  # can take days
DOWNLOAD = Kind(Semaphore(4), 0)  # large, so kept only while a slot holds it
