"""Functions of a fit: simulation, comparison, screening, scores, checks and studies."""
