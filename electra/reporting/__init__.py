"""A run set out for a reader: one HTML page, or a few lines in a terminal."""
