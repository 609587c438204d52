"""Random effects beyond the trait and the raters: crossings of columns."""
