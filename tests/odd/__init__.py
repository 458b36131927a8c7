"""Generated odd input. SURVROC_ODD_CASES sets how many cases each test draws."""
