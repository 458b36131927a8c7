"""The `survroc` command.

`main`, `commands`, `options`, `settings` and `paths` declare and check the command line, and import
nothing heavy, so that help and usage errors are instant. The modules under `run` do the work.
"""
