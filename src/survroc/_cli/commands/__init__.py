"""The commands. Each has its options, its help and its work together."""
