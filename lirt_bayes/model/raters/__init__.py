"""The raters, and further facets."""
