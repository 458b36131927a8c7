"""Standard errors and intervals for any statistic, by influence functions or the bootstrap."""
