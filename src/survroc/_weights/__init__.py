"""Who is a case and who a control at each horizon, and with what weight."""
