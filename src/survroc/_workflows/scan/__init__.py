"""The AUC and a test for every column of a wide matrix."""
