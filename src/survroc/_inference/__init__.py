"""Errors, limits and tests for any measure, and everything that combines estimates."""
