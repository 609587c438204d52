"""GPCM probabilities, quadrature and compiled kernels: arrays in, arrays out."""
