"""The trait summed over a grid, where it is a Markov chain."""
