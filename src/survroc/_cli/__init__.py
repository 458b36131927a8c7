"""The `survroc` command."""
