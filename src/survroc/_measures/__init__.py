"""The formulas. Each gives its estimates at one horizon, and their derivatives in the weights."""
