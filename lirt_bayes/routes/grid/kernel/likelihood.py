"""The marginal log-likelihood with its gradient."""

import numpy as np

from lirt_bayes.backend.arrays import Floats
from lirt_bayes.backend.jit import kernel, loop
from lirt_bayes.items.floor_compiled import with_floor_class
from lirt_bayes.routes.grid.kernel.chain import chain_steps, run_backward, run_forward
from lirt_bayes.routes.grid.kernel.layout import Chain, Patterns, Steps, Tables, new_chain
from lirt_bayes.routes.grid.kernel.rows import pull_tables, tabulate


@kernel
def marginal_log_likelihood(
    alpha: Floats,
    beta: Floats,
    location: Floats,
    scale: Floats,
    shift: Floats,
    correlation: Floats,
    floor_share: Floats,
    data: Patterns,
    gradient: bool,
) -> tuple:
    """A `Kernel` whose units are the patterns."""
    times, nodes = len(correlation) + 1, len(data.grid)
    tables = tabulate(alpha, beta, location, scale, shift, data)
    steps, chain = chain_steps(data.grid, correlation), new_chain(data, times, len(tables.points))
    d_alpha, d_beta, d_rho = np.zeros(len(alpha)), np.zeros(len(beta)), np.zeros(times - 1)
    d_location, d_scale = np.zeros(len(location)), np.zeros(len(scale))
    d_shift, pointwise = np.zeros(len(shift)), np.zeros(len(data.weight))
    occupancy = np.zeros(tables.normaliser.shape)
    moments = np.zeros((len(data.row_form), 2))
    work, d_share = np.zeros((4, nodes)), np.zeros(len(floor_share))
    counted = np.zeros(len(chain.row))

    total = _over_bundles(
        shift, floor_share, tables, steps, data, chain, gradient, pointwise, work, counted,
        occupancy, moments, d_shift, d_rho, d_share,
    )  # fmt: skip
    if gradient:
        pull_tables(
            alpha, beta, location, scale, tables.points, data, occupancy, moments,
            d_alpha, d_beta, d_location, d_scale,
        )  # fmt: skip
    return total, pointwise, d_alpha, d_beta, d_location, d_scale, d_shift, d_rho, d_share


@loop
def _over_bundles(
    shift: np.ndarray,
    floor_share: np.ndarray,
    tables: Tables,
    steps: Steps,
    data: Patterns,
    chain: Chain,
    gradient: bool,
    pointwise: np.ndarray,
    work: np.ndarray,
    counted: np.ndarray,
    occupancy: np.ndarray,
    moments: np.ndarray,
    d_shift: np.ndarray,
    d_rho: np.ndarray,
    d_share: np.ndarray,
) -> float:
    """Apart from the kernel, where every slice would cost a reference count."""
    times = len(d_rho) + 1
    total = 0.0
    for bundle in range(len(data.bundle_start) - 1):
        first, depth = np.int64(data.bundle_start[bundle]), np.int64(data.bundle_depth[bundle])
        at = data.bundle_population[bundle] * times
        counts = data.weight[first : data.bundle_start[bundle + 1]]
        own, d_own = shift[at : at + depth], d_shift[at : at + depth]
        shared = run_forward(bundle, own, tables, steps, data, chain)
        for i in range(len(counts)):
            last = depth - 1 + i
            pointwise[first + i] = shared + chain.log_peak[last] + np.log(chain.norm[last])
            counted[i] = counts[i]
        if len(floor_share):
            values = pointwise[first : first + len(counts)]
            with_floor_class(floor_share, data.floor_code[first:], counts, values, counted, d_share)
        for i in range(len(counts)):
            total += counts[i] * pointwise[first + i]
        if gradient:
            run_backward(
                own, counted[: len(counts)], tables, steps, data, chain, work, occupancy, moments,
                d_own, d_rho,
            )  # fmt: skip
    return total
