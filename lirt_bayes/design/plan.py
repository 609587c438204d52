"""A design as the flat blocks of free parameters, and the arrays, that a graph consumes.

Sizes, indices and prior arguments are all data here. Models differ only in these arrays, so one
compiled graph serves every data set and specification that takes the same route.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from lirt_bayes.design.covariance import pair_index
from lirt_bayes.design.design import Design
from lirt_bayes.design.extremes import FAR_SEVERITY, FAR_THRESHOLD
from lirt_bayes.design.labels import describe
from lirt_bayes.design.linear import Matrix, indicator
from lirt_bayes.design.patterns import Grouped, group_patterns, guide_arrays, rating_arrays
from lirt_bayes.design.start import rough_values
from lirt_bayes.design.working_scale import known_slope
from lirt_bayes.spec.models import GMFML
from lirt_bayes.spec.priors import Prior

LATENT = ("trait", "deviation")
POOLED = ("severity", "severity_drift", "log_sd")
HYPERPARAMETERS = ("severity_spread", "severity_drift_spread", "log_sd_mean", "log_sd_spread")
# The pooled effects that can have outliers, and the blocks that hold those.
OUTLIERS = {name: f"{name}_outlier" for name in POOLED[:2]}
# SDs that may well be 0. Their unconstrained value is about the SD in units of SOFT_UNIT.
MAY_VANISH, SOFT_UNIT = ("effect_sd", *(f"{name}_spread" for name in POOLED)), 0.05


@dataclass(frozen=True)
class Block:
    """Free parameters that share a prior. `start` is on the unconstrained scale.

    `name` is the block's name to users. Without a `prior`, the graph supplies the density.
    """

    name: str
    start: np.ndarray
    prior: Prior | None = None
    labels: Sequence[str] | None = None


@dataclass
class Plan:
    design: Design
    integrated: bool
    blocks: dict[str, Block] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    patterns: Grouped | None = None

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Where each block lies in the vector of all free values. Latent variables come last."""
        ends = np.cumsum([len(block.start) for block in self.blocks.values()])
        sizes = zip(self.blocks, ends, np.diff(ends, prepend=0), strict=True)
        return {key: slice(int(end - size), int(end)) for key, end, size in sizes}

    @property
    def route(self) -> str:
        return "integrated" if self.integrated else "sampled"

    @property
    def start(self) -> np.ndarray:
        return np.concatenate([block.start for block in self.blocks.values()])

    @property
    def n_parameters(self) -> int:
        return sum(len(block.start) for key, block in self.blocks.items() if key not in LATENT)

    @property
    def n_outliers(self) -> int:
        """Those of the free values that only give another parameter's prior its tails."""
        return sum(len(self.blocks[key].start) for key in OUTLIERS.values() if key in self.blocks)

    def updated(self, **arrays: Any) -> Self:
        return replace(self, arrays=self.arrays | flat(arrays))

    def add(self, **arrays: Any) -> None:
        self.arrays |= flat(arrays)

    def add_map(self, name: str, matrix: Any, offset: np.ndarray | float = 0.0) -> None:
        """Store x -> matrix @ x + offset."""
        entries = sparse.coo_array(matrix)
        parts = {"row": entries.row, "column": entries.col, "value": entries.data.astype(float)}
        parts["offset"] = np.zeros(entries.shape[0]) + offset
        self.add(**{f"{name}_{part}": values for part, values in parts.items()})

    def add_choice(self, name: str, index: np.ndarray, otherwise: float = 0.0) -> None:
        """Store x -> x[index], with a fixed value where the index is -1."""
        index = index.ravel()
        self.add_map(name, indicator(index, index.max(initial=0) + 1), otherwise * (index < 0))

    def add_block(
        self, key: str, name: str, start: np.ndarray, labels: Sequence[str] | None = None
    ) -> None:
        spec = self.design.spec
        # A family that lacks this prior has an empty block, kept so that graphs can be shared.
        prior = (spec if name in spec.default_priors else GMFML()).prior(name)
        self.blocks[key] = Block(name, start, prior, labels)
        self.arrays |= {f"{key}_{k}": np.array(value) for k, value in prior.keywords.items()}


def flat(arrays: dict[str, Any]) -> dict[str, np.ndarray]:
    """Arrays as the kernels take them: one-dimensional, and either float64 or uint32."""
    kinds = {
        name: float if np.asarray(v).dtype.kind == "f" else np.uint32 for name, v in arrays.items()
    }
    return {name: np.ascontiguousarray(v, kinds[name]).ravel() for name, v in arrays.items()}


def make_plan(design: Design, integrated: bool) -> Plan:
    """The plan that integrates the trait out on a grid, or the one that samples it."""
    plan = Plan(design, integrated)
    growth = isinstance(design.spec, GMFML)
    rough = rough_values(design)
    slope = 1.0 if growth else rough.sd
    if known := known_slope(design):
        slope = known * design.scale.unit
    _add_items(plan, slope, rough.thresholds / slope)
    _add_means(plan, rough.coefficients / slope)
    covariance = design.covariance
    sds, partials = describe(covariance.sd_labels), describe(covariance.partial_labels)
    plan.add_block(
        "sd", "sd", np.full(len(sds), np.log(rough.sd / slope)), sds if any(sds) else None
    )
    lag_one = np.isin(np.arange(len(partials)), covariance.partial[..., :1])
    plan.add_block("correlation", "ar" if growth else "correlation", lag_one * 1.0, partials)
    if integrated:
        _add_grid(plan)
    else:
        _add_covariance(plan)
        _add_raters(plan, rough.sd / slope)
        add_latents(plan, rough.sd / slope)
    return plan


def carried_over(old: Plan, x: np.ndarray, plan: Plan) -> np.ndarray:
    """A start for `plan` from free values of `old`, where each new version is like its item."""
    start, before, items = plan.start, old.design.items, plan.design.items
    for key, part in plan.slices.items():
        if len(old.blocks[key].start) == len(start[part]):
            start[part] = x[old.slices[key]]
    source = items.versions.counterparts(before.versions)
    log_slopes = before.slope_map @ x[old.slices["slope"]]
    thresholds = before.threshold_map @ x[old.slices["threshold"]]
    same = items.same_steps(before.threshold_start[source])
    start[plan.slices["slope"]] = _nearest(items.slope_map, log_slopes[source])
    start[plan.slices["threshold"]] = _nearest(items.threshold_map, thresholds[same])
    return start


def _nearest(matrix: Any, target: np.ndarray) -> np.ndarray:
    """Least squares, for a matrix with orthogonal columns."""
    return (matrix.T @ target) / matrix.power(2).sum(0)


def _add_items(plan: Plan, slope: float, thresholds: np.ndarray) -> None:
    spec, items, scale = plan.design.spec, plan.design.items, plan.design.scale
    default = "threshold" not in spec.priors
    floor, flatness = spec.widening if default else (1, 0)
    breadth = np.sqrt(floor) * np.maximum(1, default * items.max_score / 6)
    plan.add(threshold_start=items.threshold_start, breadth=breadth)
    plan.arrays["widening"] = widening = np.array(flatness / floor)
    known_log_slope = items.known_log_slope + items.fixed_slope * np.log(scale.unit)
    plan.add_map("slope", items.slope_map, known_log_slope)
    origin = scale.origin * items.held[items.threshold_version]
    fixed = (items.known_threshold - origin) / scale.unit + FAR_THRESHOLD * items.aside
    plan.add_map("threshold", items.threshold_map, fixed)
    plan.add_map("step", items.step_map)
    wide_steps = float("step" not in spec.priors)
    average = np.full((items.step_map.shape[1], len(breadth)), 1 / len(breadth))
    plan.add_map("step_width", wide_steps * average, 1 - wide_steps)
    plan.add_choice("owner", items.threshold_owner)

    scaled = thresholds / (breadth * np.sqrt(1 + widening / slope**2))[items.threshold_version]
    log_slopes = np.full(len(breadth), np.log(slope))
    plan.add_block("slope", "discrimination", _nearest(items.slope_map, log_slopes))
    plan.add_block("threshold", "threshold", _nearest(items.threshold_map, scaled))
    plan.add_block("step", "step", _nearest(items.step_map, scaled if wide_steps else thresholds))


def _padded(plan: Plan, matrix: Any) -> Any:
    """A map from the mean's free coordinates, widened to the whole `coefficient` block."""
    extra = len(plan.blocks["coefficient"].start) - matrix.shape[1]
    return sparse.hstack([sparse.coo_array(matrix), sparse.coo_array((matrix.shape[0], extra))])


def _add_means(plan: Plan, start: np.ndarray) -> None:
    design = plan.design
    spec, means, items, raters = design.spec, design.means, design.items, design.raters
    growth = isinstance(spec, GMFML)
    # On a grid, fixed severities and facets are no more than further coefficients.
    effects = (raters.main_map.shape[1] + raters.facet_map.shape[1]) * plan.integrated
    labels = None if effects else means.free_labels
    name = "growth" if growth else "mean"
    plan.add_block("coefficient", name, np.pad(start, (0, effects)), labels)
    plan.add_map("coefficient", _padded(plan, means.free_map))

    # The default prior centres a version's thresholds on the mean trait of those who answered it.
    centre = design.version_centres[items.threshold_owner] * ("threshold" not in spec.priors)
    plan.add_map("centre", _padded(plan, np.where(np.abs(centre) > 1e-12, centre, 0)))

    # Sampling puts 0 near the persons; results put it where the model's definition does.
    moved, baseline = not items.held.any(), items.versions.baseline & ~items.idle
    shares = moved * growth * baseline / baseline.sum()
    scale = design.scale
    plan.add_map("item_origin", shares[None] @ items.difficulty_map, -scale.origin / scale.unit)
    plan.add_choice("mean_origin", np.array([0 if moved and not growth else -1]))
    plan.add(level=means.level)


def _add_grid(plan: Plan) -> None:
    design = plan.design
    means, raters, covariance = design.means, design.raters, design.covariance
    plan.patterns = cells = group_patterns(design)
    plan.add(**cells.arrays, grid=np.linspace(-6.0, 6.0, 32))

    by_population = means.basis @ means.free_map
    by_stratum = means.stratum_average(by_population)
    rows = len(means.basis) * design.data.n_times
    apart = (by_population - by_stratum[means.stratum]).reshape(rows, -1)
    plan.add_map("shift", _padded(plan, np.where(np.abs(apart) > 1e-12, apart, 0)))

    effects = sparse.block_diag([raters.main_map, raters.facet_map])
    before = sparse.coo_array((effects.shape[0], means.free_map.shape[1]))
    effects = sparse.hstack([before, effects])
    known = raters.known / design.scale.unit + FAR_SEVERITY * raters.aside
    known = np.append(known, np.zeros(raters.facet_map.shape[0]))
    plan.add_map("effect", effects, known)
    offsets = raters.condition_map[cells.cell_condition]
    centres = _padded(plan, by_stratum[cells.cell_stratum, cells.cell_time])
    plan.add_map("location", centres - offsets @ effects, -(offsets @ known))

    sd = covariance.sd[covariance.kind[means.member]]
    example = np.unique(means.stratum, return_index=True)[1]
    plan.add_choice("shift_sd", sd, 1)
    plan.add_choice("cell_sd", sd[example[cells.cell_stratum], cells.cell_time], 1)


def _add_covariance(plan: Plan) -> None:
    covariance = plan.design.covariance
    _, times, terms = covariance.loading.shape
    plan.add_map("mean", plan.design.mean_columns)
    sds, pairs = describe(covariance.effect_labels), describe(covariance.effect_pair_labels)
    plan.add_block("effect_sd", "random_sd", 6.0 / 3 ** (np.arange(len(sds)) % max(terms, 1)), sds)
    plan.add_block("effect_correlation", "random_correlation", np.zeros(len(pairs)), pairs)
    within = pair_index(terms, terms)
    earlier = np.arange(len(sds) // max(terms, 1))[:, None, None] * (terms * (terms - 1) // 2)
    plan.add_choice("residual_sd", covariance.sd, 1)
    plan.add_choice("partial", covariance.partial)
    plan.add_choice("effect_partial", np.where(within >= 0, within + earlier, -1))
    plan.add(
        gap=np.where(covariance.partial >= 0, covariance.gap, 1.0),
        shape=[times, covariance.partial.shape[2], terms],
        loading=covariance.loading.astype(float),
        effect_set=covariance.effect_set,
    )


def pivot_weights(design: Design, alpha: np.ndarray) -> np.ndarray:
    """Weights for a mean of the thresholds that leans on those that the data fix best."""
    # One that rests on a few answers can wander far, and would take the mean along.
    support = np.maximum(design.items.threshold_support - 5, 0.01)
    weights = support * alpha[design.items.threshold_version] ** 2
    return weights / weights.sum()


def outlier_maps(design: Design) -> dict[str, tuple[Matrix, Matrix]]:
    """The seats that each possible outlier covers, and what it adds to the free coordinates."""
    raters, wanted = design.raters, isinstance(design.spec, GMFML) and design.spec.heavy_tails
    by_rater = indicator(raters.seat_rater, len(design.data.raters))
    by_seat = sparse.eye_array(len(raters.known), format="csr")
    maps = {}
    for name, members, effects in zip(
        OUTLIERS, (by_rater, by_seat), (raters.main_map, raters.drift_map), strict=True
    ):
        to_free = sparse.csr_array(effects.T @ (members / members.sum(0).clip(1)))
        kept = (to_free.power(2).sum(0) > 1e-12) & bool(wanted)
        maps[name] = members[:, kept], to_free[:, kept]
    return maps


def _add_raters(plan: Plan, trait_sd: float) -> None:
    design = plan.design
    raters = design.raters
    seats = len(raters.known)
    plan.add_block("facet", "facet", np.zeros(raters.facet_map.shape[1]))
    plan.add_block("log_sd_mean", "log_sd_mean", np.full(int(raters.random), np.log(trait_sd / 3)))
    sizes = raters.main_map.shape[1], raters.drift_map.shape[1], seats * raters.random
    for name, size in zip(POOLED, sizes, strict=True):
        plan.add_block(f"{name}_spread", f"{name}_spread", np.full(min(size, 1), 0.4 / SOFT_UNIT))
    for name, size in zip(POOLED, sizes, strict=True):
        plan.blocks[name] = Block(name, np.zeros(size))
        plan.add(**{f"{name}_information": np.zeros(size)})
    for name, (members, to_free) in outlier_maps(design).items():
        plan.blocks[OUTLIERS[name]] = Block(OUTLIERS[name], np.zeros(members.shape[1]))
        plan.add(**{f"{OUTLIERS[name]}_variance": np.ones(members.shape[1])})
        plan.add_map(OUTLIERS[name], to_free)

    # Effects are the seats' severities, then the facets' levels.
    rows = sparse.eye_array(raters.condition_map.shape[1], format="csr")
    known = raters.known / design.scale.unit
    plan.add_map("main", rows[:, :seats] @ raters.main_map, rows[:, :seats] @ known)
    plan.add_map("drift", rows[:, :seats] @ raters.drift_map)
    plan.add_map("facet", rows[:, seats:] @ raters.facet_map)
    plan.add_map("offset", raters.condition_map)
    plan.add_choice("spread", np.where(raters.random, raters.seat, -1))
    plan.add_map("pivot", pivot_weights(design, np.ones(len(design.items.max_score)))[None])


def add_latents(plan: Plan, trait_sd: float) -> Plan:
    """Add sampled traits and deviations, with a first guide that is anchored at 0."""
    design, data, raters = plan.design, plan.design.data, plan.design.raters
    ratings = len(data.rating_start)
    plan.add(threshold_start=design.items.threshold_start, **rating_arrays(design))
    plan.add(**guide_arrays(design, np.zeros(ratings), 2 * trait_sd))
    plan.add(unit_weight=np.zeros(len(design.items.max_score)))
    plan.blocks["trait"] = Block("trait", np.zeros(data.seen.size))
    plan.blocks["deviation"] = Block("deviation", np.zeros(ratings * raters.random))
    return plan
