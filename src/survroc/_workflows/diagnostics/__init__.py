"""Whether an AUC can be trusted: one file for each table, then the findings read from them."""
