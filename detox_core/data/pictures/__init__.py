"""Finding, checking and decoding pictures."""
