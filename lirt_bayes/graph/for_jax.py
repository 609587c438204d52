"""The kernels again in plain array code, which JAX can differentiate and run on a GPU.

Data arrive as NumPy arrays while JAX traces, so all shapes and indices are static.
"""

import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from pytensor.link.jax.dispatch import jax_funcify

from lirt_bayes.design.items import starts
from lirt_bayes.design.plan import Plan
from lirt_bayes.graph.model import jitted_function
from lirt_bayes.graph.ops import Affine, LogDensity
from lirt_bayes.likelihood.marginal import Patterns
from lirt_bayes.likelihood.ratings import HALF_LOG_2PI, Ratings, Structure

type Array = Any
jax.config.update("jax_enable_x64", True)


def jax_density(plan: Plan) -> Callable[[Array], tuple[Array, Array]]:
    """The plan's log density and its gradient, as a function of all its free values."""
    with warnings.catch_warnings():
        # The checks that JAX leaves out are on shapes, which the plan guarantees.
        warnings.filterwarnings("ignore", "Skipping Assert")
        graph = jitted_function(plan, (), "JAX")

    def density(x: Array) -> tuple[Array, Array]:
        blocks = (x[part] for part in plan.slices.values())
        value, *gradients = graph(
            *blocks, *(plan.arrays[name] for name in sorted(plan.arrays)), np.array(1.0)
        )
        return value, jnp.concatenate(gradients)

    return density


@jax_funcify.register(Affine)
def _affine(op: Affine, **kwargs: Any) -> Callable[..., Array]:
    return lambda x, row, column, value, offset: (
        jnp.asarray(offset).at[row].add(value * x[column]) if len(row) else jnp.asarray(offset)
    )


@jax_funcify.register(LogDensity)
def _log_density(op: LogDensity, **kwargs: Any) -> Callable[..., tuple]:
    count, function = op.kernel.n_parameters, marginal if op.route == "integrated" else joint

    def call(*inputs: Array) -> tuple:
        arrays = {
            name: a if a.dtype == float else a.astype(int)
            for name, a in zip(op.kernel.data_names, map(np.asarray, inputs[count:]), strict=True)
        }
        data = [kind(*(arrays[name] for name in kind._fields)) for kind in op.kernel.data]
        value, gradients = jax.value_and_grad(lambda x: function(*x, *data))(
            tuple(map(jnp.asarray, inputs[:count]))
        )
        return value, *gradients

    return call


def _owners(start: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(start) - 1), np.diff(start))


def _total(values: Array, owner: np.ndarray, size: int) -> Array:
    return jax.ops.segment_sum(values, owner, size)


def _logits(
    alpha: Array, beta: Array, first: np.ndarray, version: np.ndarray, location: Array
) -> Array:
    """Unnormalised log probabilities on a new last axis, -inf beyond a version's categories."""
    top = np.diff(first)
    score = np.arange(top.max() + 1)
    summed = jnp.append(0.0, jnp.cumsum(beta))
    eta = summed[first[:-1, None]] - summed[first[:-1, None] + np.minimum(score, top[:, None])]
    return jnp.where(
        score <= top[version, None],
        alpha[version, None] * (score * location[..., None] + eta[version]),
        -jnp.inf,
    )


def marginal(
    alpha: Array,
    beta: Array,
    location: Array,
    scale: Array,
    shift: Array,
    rho: Array,
    data: Patterns,
) -> Array:
    grid, times, owner = data.grid, len(rho) + 1, _owners(data.curve_answer)

    def by_answer(answer: np.ndarray, z: Array) -> Array:
        curve = owner[answer]
        cell, score = data.curve_cell[curve, None], answer - data.curve_answer[curve]
        version, at = data.curve_version[curve, None], location[cell] + scale[cell] * z
        log_p = jax.nn.log_softmax(_logits(alpha, beta, data.threshold_start, version, at))
        return log_p[np.arange(len(answer)), :, score]

    if data.subdivisions[0] == 1:
        answers = by_answer(np.arange(len(owner)), grid)[data.row_answer]
        rows = _total(answers, _owners(data.row_start), len(data.row_form))[data.pattern_row]
    else:
        # Every response is evaluated at its own person's shift, with no interpolation.
        start = starts(np.diff(data.row_start)[data.pattern_row])
        visit = _owners(start)
        entry = np.arange(len(visit)) + (data.row_start[data.pattern_row] - start[:-1])[visit]
        own = shift.reshape(-1, times)[data.bundle_population[_owners(data.bundle_start)]].ravel()
        answers = by_answer(data.row_answer[entry], grid + own[visit, None])
        rows = _total(answers, visit, len(data.pattern_row))
    total, predicted = 0.0, jax.nn.softmax(-0.5 * grid**2)
    for t in range(times):
        peak = jax.lax.stop_gradient(rows[t::times].max(1, keepdims=True))
        weight = predicted * jnp.exp(rows[t::times] - peak)
        norm = weight.sum(1, keepdims=True)
        total += (peak + jnp.log(norm))[:, 0]
        if t < times - 1:
            onward = jax.nn.softmax(-0.5 * (grid - rho[t] * grid[:, None]) ** 2 / (1 - rho[t] ** 2))
            predicted = weight / norm @ onward
    return data.pattern_count @ total


def _factors(partial: Array, sd: Array) -> Array:
    count, size, lags = partial.shape
    backward: list[Array] = []
    rows = []
    for t in range(size):
        forward = jnp.broadcast_to(jnp.eye(size)[t], (count, size))
        updated: list[Array] = []
        for k in reversed(range(min(t, lags))):
            p = partial[:, t, k, None]
            c = jnp.sqrt(1 - p**2)
            updated.insert(0, c * backward[k] - p * forward)
            forward = c * forward + p * backward[k]
        backward = [forward, *updated]
        rows.append(forward)
    return sd[..., None] * jnp.stack(rows, 1)


def _standard(
    pull: Array, info: Array, spread: Array, centre: Array, raw: Array
) -> tuple[Array, Array]:
    root = (1 + spread**2 * info) ** -0.5
    standard = root * (raw + spread * root * (pull - info * centre))
    return standard, jnp.sum(jnp.log(root) - 0.5 * standard**2)


def joint(
    alpha: Array,
    beta: Array,
    mean: Array,
    sd: Array,
    partial: Array,
    effect_sd: Array,
    effect_partial: Array,
    offset: Array,
    spread: Array,
    trait_raw: Array,
    deviation_raw: Array,
    data: Ratings,
    structure: Structure,
) -> Array:
    times, lags, terms = structure.shape
    kinds, sites = len(sd) // times, len(data.site_start) - 1
    factor = _factors(partial.reshape(kinds, times, lags), sd.reshape(kinds, times))
    if terms:
        effects = _factors(effect_partial.reshape(-1, terms, terms), effect_sd.reshape(-1, terms))
        both = jnp.concatenate(
            [
                factor,
                structure.loading.reshape(kinds, times, terms) @ effects[structure.effect_set],
            ],
            2,
        )
        factor = jnp.linalg.cholesky(both @ both.swapaxes(1, 2))

    probe = data.probe.reshape(-1, 3) / jnp.exp(jnp.log(alpha) @ data.unit_weight)
    version = _owners(data.probe_start)
    below, middle, above = logsumexp(
        _logits(alpha, beta, data.threshold_start, version[:, None], probe), -1
    ).T
    width = probe[:, 2] - probe[:, 1]
    info = (above - 2 * middle + below) / width**2
    pull = (info * probe[:, 1] - (above - below) / (2 * width))[data.site_probe] + alpha[
        version[data.site_probe]
    ] * data.site_score
    pull, info = (
        _total(x, _owners(data.site_start), sites)[data.rating_site]
        for x in (pull, info[data.site_probe])
    )
    offset, spread = offset[data.rating_condition], spread[data.rating_condition]
    share = 1 / (1 + spread**2 * info)
    trait_pull, trait_info = (
        _total(share * x, data.rating_visit, len(trait_raw)).reshape(-1, times)
        for x in (pull + info * offset, info)
    )

    trait, own = mean.reshape(-1, times)[data.population], factor[data.kind]
    for t in range(times - 1, 0, -1):
        carry, ahead = own[:, t, t - 1] / own[:, t - 1, t - 1], trait_info[:, t]
        gap, share = trait[:, t] - carry * trait[:, t - 1], 1 / (1 + own[:, t, t] ** 2 * ahead)
        trait_pull = trait_pull.at[:, t - 1].add(carry * share * (trait_pull[:, t] - ahead * gap))
        trait_info = trait_info.at[:, t - 1].add(carry**2 * share * ahead)
    total = -HALF_LOG_2PI * (len(trait_raw) + len(deviation_raw))
    for t, raw in enumerate(trait_raw.reshape(-1, times).T):
        standard, log_density = _standard(
            trait_pull[:, t], trait_info[:, t], own[:, t, t], trait[:, t], raw
        )
        trait, total = trait + own[:, :, t] * standard[:, None], total + log_density
    centre = trait.ravel()[data.rating_visit] - offset
    standard, log_density = _standard(
        pull, info, spread, centre, deviation_raw if len(deviation_raw) else 0.0
    )

    answer, lowest = (
        _owners(data.answer_start),
        data.threshold_start + np.arange(len(data.threshold_start)),
    )
    version = _owners(lowest)[answer]
    log_p = jax.nn.log_softmax(
        _logits(
            alpha,
            beta,
            data.threshold_start,
            version,
            (centre + spread * standard)[data.response_rating],
        )
    )
    return total + log_density + log_p[np.arange(len(answer)), answer - lowest[version]].sum()
