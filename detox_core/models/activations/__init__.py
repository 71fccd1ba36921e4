"""What flows through the cuts, stored so that the network sees each picture once."""
