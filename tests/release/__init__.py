"""What the released manuals show: commands, options, JSON keys, addresses and Python names.

The files in `recorded/` hold what a release gave. Later releases may add to it. The sample of each stored
format lies beside the tests of the code that reads it.
"""
