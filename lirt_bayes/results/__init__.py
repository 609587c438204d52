"""A passive fit: estimates or draws, labels, tables and saving."""
