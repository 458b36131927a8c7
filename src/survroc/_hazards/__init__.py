"""Risk sets, the Cox fitter, and the models of censoring that give each subject its weight."""
