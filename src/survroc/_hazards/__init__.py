"""Censoring models: G(t | Z), the chance of still being observed after t."""
