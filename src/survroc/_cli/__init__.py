"""The `survroc` command.

Help and usage errors are instant, because `main`, `options` and the files in `commands` load
nothing heavy at the top. Each command imports what does its work once its options have passed.
"""
