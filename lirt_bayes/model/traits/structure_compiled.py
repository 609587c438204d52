"""How a covariance is laid out for the compiled routines."""

from typing import NamedTuple

from lirt_bayes.backend.arrays import Floats, Indices


class Structure(NamedTuple):
    """`shape` holds the numbers of occasions, lags and random coefficients."""

    shape: Indices
    loading: Floats
    random_set: Indices
