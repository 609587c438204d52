"""Ordinary PyMC: the model that users read, extend and run on JAX."""
