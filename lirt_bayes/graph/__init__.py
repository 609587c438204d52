"""Builders that turn a plan into a plain PyMC model, and its compiled form."""
