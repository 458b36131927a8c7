"""Columns become text, HTML, frames and plots. Users' text stays text."""
