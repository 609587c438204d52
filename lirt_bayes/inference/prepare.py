"""Tuning a graph to its data before sampling: the grid or the guide, and the posterior's shape."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from lirt_bayes.data.limits import require_within
from lirt_bayes.design.counting import require_enough_items
from lirt_bayes.design.design import Design
from lirt_bayes.design.patterns import guide_arrays
from lirt_bayes.design.plan import OUTLIERS, POOLED, Plan, make_plan, outlier_maps, pivot_weights
from lirt_bayes.errors import InputError
from lirt_bayes.graph.compiled import Density
from lirt_bayes.graph.coordinates import Coordinates
from lirt_bayes.inference.grid import Grid, refine
from lirt_bayes.inference.latents import place_latents
from lirt_bayes.inference.optimise import Objective, climb, information, whitening
from lirt_bayes.machine import Advance
from lirt_bayes.results.values import Values

# The summed absolute error in persons' log-likelihoods that is allowed well out in the posterior.
GRID_TOLERANCE = 0.03
# A dense metric costs the square of this per gradient; any further parameters get a diagonal one.
MOST_WHITENED = 1000
# Any share of the information may be lost with the latent variables, but not be estimated well.
MOST_MISSING = 0.85


@dataclass(frozen=True)
class Prepared:
    """A tuned plan, the free values at its mode, and the coordinates to sample it in."""

    plan: Plan
    mode: np.ndarray
    coordinates: Coordinates
    grid: Grid | None = None


def choose_plan(design: Design, integrate: bool | None) -> Plan:
    """The plan for sampling. Raters take the sampled route, whose priors pool their severities."""
    possible = design.can_integrate and not (design.data.raters or design.data.facets)
    if integrate and not possible:
        raise InputError(
            "NUTS can integrate the trait out only without raters, and with Markov correlation or "
            "at most two occasions (one in the GMFM-L). Leave 'integrate' unset."
        )
    plan = make_plan(design, possible if integrate is None else integrate)
    require_enough_items(plan)
    require_within(
        "item parameters by NUTS",
        sum(len(plan.blocks[key].start) for key in ("slope", "threshold", "step")),
        "The model",
        'So many mix too slowly. Use MML, or steps = "shared" and discrimination = "common".',
    )
    return plan


def prepare(plan: Plan, advance: Advance = lambda share: None) -> Prepared:
    """The same data and model always give the same result, whatever the sampler's seed."""
    rng = np.random.default_rng(0)
    return _with_grid(plan, rng) if plan.integrated else _with_guide(plan, rng, advance)


def _with_grid(plan: Plan, rng: np.random.Generator) -> Prepared:
    x, scale = plan.start, plan.design.data.n_persons**-0.5
    grid = refine(plan, Grid(), [x], 10 * GRID_TOLERANCE)[0]
    for _ in range(10):
        density = Density(plan.updated(grid=grid.points))
        x = climb(density, x, scale, tolerance=0.01)
        used, grid = grid, refine(plan, grid, [x], GRID_TOLERANCE)[0]
        if grid.nodes < 1.2 * used.nodes:
            break
    basis = whitening(information(density, x, min(len(x), MOST_WHITENED)), least=0.25)
    around = np.tile(x, (5, 1))
    around[:, : len(basis)] += 1.2 * rng.standard_normal((len(around), len(basis))) @ basis.T
    # Steep items and high correlations need the finest grids, so look at those tails on purpose.
    for point, key in zip(around, ("slope", "correlation"), strict=False):
        direction = basis[plan.slices[key]].sum(0)
        direction /= max(np.linalg.norm(direction), 1e-9)
        point[: len(basis)] = x[: len(basis)] + 2.5 * basis @ direction
    grid = refine(plan, grid, list(around), GRID_TOLERANCE)[0]
    return Prepared(plan.updated(grid=grid.points), x, _along_the_ridge(density, x, basis), grid)


def _along_the_ridge(density: Density, mode: np.ndarray, basis: np.ndarray) -> Coordinates:
    """Coordinates that bend with the direction in which most parameters move together.

    That is the trait's unit, which multiplies means and thresholds. Where few items link the
    occasions it is far less certain than they are, and the posterior is a thin, curved ridge.
    """
    dense = len(basis)
    scaled = basis / np.linalg.norm(basis, axis=1)[:, None]
    along = eigh(scaled.T @ scaled, subset_by_index=[dense - 1] * 2)[1][:, 0]
    step = np.pad(basis @ along, (0, len(mode) - dense))
    # The gradient that both sides share points to the ridge, one Newton step away.
    shared = (density(mode + step)[1] + density(mode - step)[1]) / 2 - density(mode)[1]
    pull = np.nan_to_num(shared[:dense] @ basis, posinf=0, neginf=0)
    axis, centre = np.linalg.solve(basis.T, along), mode[:dense]
    bend = basis @ (pull - along * (along @ pull))
    return Coordinates(centre, basis, axis, bend, vertex=centre)


def _with_guide(plan: Plan, rng: np.random.Generator, advance: Advance) -> Prepared:
    """Move the parameters and the guide's anchors in turn.

    The raw latent variables are held at one standard normal draw. The density there estimates a
    variational bound on the marginal posterior, which a joint mode does not: that collapses SDs.
    """
    size, dense = plan.n_parameters, min(plan.n_parameters, MOST_WHITENED)
    x = plan.start
    x[size:] = rng.standard_normal(len(x) - size)
    basis = np.eye(dense) * len(plan.design.data) ** -0.5 * 3
    for attempt in range(12):
        alpha = Density(plan).outputs(x)["alpha"]
        plan = plan.updated(pivot_value=pivot_weights(plan.design, alpha))
        outputs = Density(plan).outputs(x)
        plan, x = _with_pooling(anchored(plan, outputs, rng, steps=3 if attempt else 8), outputs, x)
        density = Density(plan, coordinates=Coordinates.straight(x[:dense], basis))
        z = np.append(np.zeros(dense), x[dense:])
        before = density(z)[0]
        z[:size] = climb(_leading(density, z, size), z[:size], tolerance=0.1, iterations=60)
        x = np.append(density.coordinates.values(z[:dense]), z[dense:])
        precision = information(Density(plan), x, dense, threads=len(plan.design.data) > 20_000)
        basis = whitening(precision, least=0.02)
        advance(1 - 0.6 ** (attempt + 1))
        if attempt and density(z)[0] - before < 0.02 * size + 1:
            break
    x[size:] = 0
    return Prepared(plan, x, Coordinates.straight(x[:dense], _marginal(plan, x, basis, rng)))


def _marginal(plan: Plan, x: np.ndarray, basis: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The basis widened from the curvature at given raw variables to that of the posterior.

    By Louis's identity the two differ by the variance of the gradient over those variables.
    """
    density, size = Density(plan), plan.n_parameters

    def gradient(own: np.random.Generator) -> np.ndarray:
        return density(np.append(x[:size], own.standard_normal(len(x) - size)))[1][: len(basis)]

    gradients = np.array(list(map(gradient, rng.spawn(200)))) @ basis
    missing, directions = np.linalg.eigh(np.cov(np.nan_to_num(gradients).T))
    root = basis @ directions / np.sqrt(1 - np.minimum(missing, MOST_MISSING))
    return whitening(np.linalg.inv(root @ root.T), least=0.02)


def _with_pooling(plan: Plan, outputs: Values, x: np.ndarray) -> tuple[Plan, np.ndarray]:
    """Set how much the data say about each pooled effect, and restate x in the new coordinates."""
    raters, visit = plan.design.raters, plan.arrays["rating_visit"]
    own = place_latents(plan, outputs, 0 * x[plan.n_parameters :], pointwise=False).information
    variance = outputs["spread"][raters.condition] ** 2
    about_trait = own / (1 + variance * own)
    from_prior = outputs["residual_sd"].mean() ** -2
    others = np.bincount(visit, about_trait)[visit] - about_trait + from_prior
    about_deviation = about_trait * others / (about_trait + others)

    def by_seat(values: np.ndarray) -> np.ndarray:
        seats = len(raters.known)
        return np.bincount(raters.seat[raters.condition], values, seats)[:seats]

    found = (
        raters.main_map.power(2).T @ by_seat(about_deviation),
        raters.drift_map.power(2).T @ by_seat(about_deviation),
        by_seat(2 * (variance * about_deviation) ** 2)[: len(outputs["severity_sd"])],
    )
    x = x.copy()
    arrays = {f"{key}_information": new for key, new in zip(POOLED, found, strict=True)}
    for key, (name, new) in zip(POOLED, arrays.items(), strict=True):
        squared = outputs[f"{key}_spread"].sum() ** 2
        x[plan.slices[key]] *= np.sqrt((1 + squared * new) / (1 + squared * plan.arrays[name]))
    for key, (members, _) in outlier_maps(plan.design).items():
        arrays[f"{OUTLIERS[key]}_variance"] = 1 / (1 + members.T @ by_seat(about_deviation))
    return plan.updated(**{name: new.astype(float) for name, new in arrays.items()}), x


def anchored(plan: Plan, outputs: Values, rng: np.random.Generator, steps: int) -> Plan:
    """The plan with each rating's anchor moved, by Newton steps, to its conditional mean."""
    traits, deviations = (len(plan.blocks[key].start) for key in ("trait", "deviation"))
    noise, alpha = rng.standard_normal(traits + deviations), outputs["alpha"]
    weight = np.bincount(plan.design.items.threshold_version, pivot_weights(plan.design, alpha))
    slope = float(np.exp(weight @ np.log(alpha)))
    for _ in range(steps):
        centre, spread = (
            place_latents(plan, outputs, raw, pointwise=False).location
            for raw in (0 * noise, noise)
        )
        anchor, width = _anchors(plan, alpha)
        # Far from its anchor a guide means little, and an unlimited step can oscillate.
        anchor = anchor + np.clip(centre - anchor, -3 * width, 3 * width)
        # Three-point Gauss-Hermite nodes, whose differences average A'' over the posterior.
        width = float(np.sqrt(3 * np.mean((spread - centre) ** 2)))
        guide = guide_arrays(plan.design, slope * anchor, slope * width)
        plan = plan.updated(**guide, unit_weight=weight)
    return plan


def _anchors(plan: Plan, alpha: np.ndarray) -> tuple[np.ndarray, float]:
    """Each rating's anchor, and how far its other probes lie to either side."""
    arrays = plan.arrays
    probes = arrays["probe"].reshape(-1, 3) / np.exp(arrays["unit_weight"] @ np.log(alpha))
    probe = arrays["site_probe"][arrays["site_start"][arrays["rating_site"]]]
    return probes[probe, 1], probes[0, 2] - probes[0, 1]


def _leading(objective: Objective, point: np.ndarray, size: int) -> Objective:
    """The objective as a function of its first `size` coordinates."""

    def restricted(values: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(np.append(values, point[size:]))
        return value, gradient[:size]

    return restricted
