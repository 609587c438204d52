"""A specification and its data as components: measurement, trait and raters."""
