"""Frozen descriptions of models and priors. No data and no PyMC."""
