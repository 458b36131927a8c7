"""The `survroc` command.

`main` and `commands` declare and check the command line. Nothing that they import at the top may
load NumPy, so that help and usage errors are instant. The modules under `run` do the work.
"""
