"""NUTS, marginal maximum likelihood, and the checks on both."""
