"""A first model file, proposed from a table's names and contents."""
