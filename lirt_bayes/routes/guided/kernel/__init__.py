"""The compiled joint density."""
