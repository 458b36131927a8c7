"""Statistics of weighted cases and controls. Each gives its value and its derivative."""
