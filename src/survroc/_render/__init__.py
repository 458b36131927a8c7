"""Columns become text, HTML, frames and plots. Nothing here computes, and users' text stays text."""
