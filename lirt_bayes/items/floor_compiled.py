"""A class of persons who give the lowest answer to everything, mixed into a likelihood."""

import math

import numpy as np

from lirt_bayes.backend.jit import loop


@loop
def with_floor_class(
    share: np.ndarray,
    code: np.ndarray,
    weight: np.ndarray,
    value: np.ndarray,
    counted: np.ndarray,
    d_share: np.ndarray,
) -> None:
    """Turn each unit's log-likelihood `value` into log(share * at floor + (1 - share) * L).

    `code` is twice its group, plus 1 if it is at the floor. `counted` gets the part of its weight
    that lies outside the class, and `d_share` the gradient.
    """
    for n in range(len(value)):
        group, outside = code[n] // 2, 1.0
        rest = 1 - share[group]
        if code[n] % 2:
            mixed = share[group] + rest * math.exp(value[n])
            outside, value[n] = 1 - share[group] / mixed, math.log(mixed)
            d_share[group] += weight[n] / mixed
        else:
            value[n] += math.log(rest)
        counted[n] = weight[n] * outside
        d_share[group] -= counted[n] / rest
