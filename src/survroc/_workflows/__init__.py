"""Whole tasks built on the measures: diagnostics, scans, validation and the report."""
