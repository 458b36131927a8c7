"""Whether an AUC can be trusted.

Each check has one file, with its table, its thresholds and its wording. A check gives each row a
verdict, and its findings are gathered from those rows, so the two cannot disagree.
"""
