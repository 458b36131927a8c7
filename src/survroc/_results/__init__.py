"""What users get back: immutable, picklable results that print, plot and become frames."""
