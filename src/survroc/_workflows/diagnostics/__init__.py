"""Whether an AUC can be trusted.

A check keeps its table, its thresholds and its wording in one file. It yields the table's rows,
each with a verdict, and a `Sign` for each row that shows a fault. Findings are gathered from those
signs, so they cannot disagree with the tables.
"""
