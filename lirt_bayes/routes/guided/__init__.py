"""Latent variables sampled in coordinates that follow the parameters."""
