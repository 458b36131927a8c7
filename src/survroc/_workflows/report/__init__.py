"""One call from a table of subjects to a page that holds none of them."""
