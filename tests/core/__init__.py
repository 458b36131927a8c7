"""Tests of the estimators, their errors, their inputs and their results."""
