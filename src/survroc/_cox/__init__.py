"""One Cox fitter, for making scores and for modelling censoring."""
