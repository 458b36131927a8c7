"""The public functions. Each checks its input, builds a study and runs one statistic."""
