"""Everything that follows from a specification and its data, before any graph exists."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from lirt_bayes.data.responses import Responses
from lirt_bayes.data.scales import item_position
from lirt_bayes.design.covariance import (
    Covariance,
    growth_covariance,
    require_seen_together,
    require_separable,
    wave_covariance,
)
from lirt_bayes.design.items import Items, category_counts, item_design
from lirt_bayes.design.links import raters_per_performance, require_linked
from lirt_bayes.design.means import Means, grouping_columns, mean_design, require_estimable
from lirt_bayes.design.raters import (
    Raters,
    rater_design,
    with_ratings,
)
from lirt_bayes.design.versions import find_versions, require_anchors, with_responses
from lirt_bayes.design.working_scale import WorkingScale, working_scale
from lirt_bayes.errors import InputError
from lirt_bayes.spec.models import GMFML, LongitudinalGPCM, Spec


@dataclass(frozen=True)
class Design:
    """An identified model. Its `spec` has the defaults that depend on the data filled in."""

    spec: Spec
    data: Responses
    items: Items
    means: Means
    covariance: Covariance
    raters: Raters

    @property
    def can_integrate(self) -> bool:
        """Whether the trait is a Markov chain and the only latent variable, as a grid needs."""
        if isinstance(self.spec, GMFML):
            return self.data.n_times == 1 and not self.raters.random
        return self.covariance.partial.shape[2] <= 1

    @cached_property
    def scale(self) -> WorkingScale:
        return working_scale(self)

    @cached_property
    def mean_columns(self) -> np.ndarray:
        """The mean's design in its free coordinates, with a row per population and occasion."""
        basis = self.means.basis
        return basis.reshape(-1, basis.shape[2]) @ self.means.free_map

    @cached_property
    def mean_row(self) -> np.ndarray:
        """Each response's row of `mean_columns`."""
        return self.means.population[self.data.person] * self.data.n_times + self.data.time

    @cached_property
    def version_centres(self) -> np.ndarray:
        """`mean_columns` averaged over each version's responses."""
        version = self.items.versions.of_response
        shape = len(self.items.top), len(self.mean_columns)
        shares = sparse.coo_array(
            (1 / np.bincount(version)[version], (version, self.mean_row)), shape
        )
        return (shares @ self.mean_columns).reshape(shape[0], -1)


def make_design(spec: Spec, data: Responses) -> Design:
    """Raises `InputError` unless the data identify the model."""
    design = unchecked_design(spec, data)
    spec, held = design.spec, design.items.held
    _require_zero_used(data)
    require_anchors(design.items.versions, data, grouping_columns(spec)[0], held)
    if isinstance(spec, GMFML):
        _require_occasions(spec, data)
        require_separable(spec, data)
        require_linked(spec, data, design.items, design.means)
    require_estimable(design.means, data, location_is_known=bool(held.any()))
    if not isinstance(spec, GMFML):
        require_seen_together(design.covariance, data)
    return design


def unchecked_design(spec: Spec, data: Responses, every_answer: bool = False) -> Design:
    if not isinstance(spec, GMFML | LongitudinalGPCM) or not isinstance(data, Responses):
        raise InputError(
            "Pass a LongitudinalGPCM or GMFML first, and then the result of read_responses, "
            f"not {type(spec).__name__} and {type(data).__name__}."
        )
    if isinstance(spec, GMFML):
        spec = _with_defaults(spec, data)
    elif data.raters or data.facets or data.ages is not None:
        raise InputError(
            "The longitudinal GPCM takes no 'rater', 'facets' or 'age'. Use the family \"gmfml\"."
        )
    items = item_design(spec, data, find_versions(spec, data, every_answer))
    return Design(
        spec, data, items, *trait_design(spec, data, data, items), rater_design(spec, data)
    )


def for_persons(design: Design, data: Responses) -> Design:
    """The design's parameters applied to other persons, on its items, times and raters."""
    versions = with_responses(design.items.versions, data, design.data)
    items = replace(design.items, versions=versions, counts=category_counts(versions, data))
    trait = trait_design(design.spec, data, design.data, items)
    return Design(design.spec, data, items, *trait, with_ratings(design.raters, data))


def trait_design(
    spec: Spec, data: Responses, fitted: Responses, items: Items
) -> tuple[Means, Covariance]:
    means = mean_design(spec, data, fitted, location_is_known=bool(items.held.any()))
    if isinstance(spec, LongitudinalGPCM):
        return means, wave_covariance(spec, data, means)
    assert isinstance(spec, GMFML)
    return means, growth_covariance(spec, data, means)


def _require_zero_used(data: Responses) -> None:
    """Codes from 1 that are declared from 0 would give every item a threshold too many."""
    if all(0 in (scale[0], scale[-1]) for scale in data.categories) and len(data) >= 100:
        zero = np.array([scale.index(0) for scale in data.categories], np.int8)
        if not (data.score == zero[data.item]).any():
            raise InputError(
                "The code 0 is declared but never occurs in any item. If the data are coded from "
                "1, or 0 is out of reach, start 'categories' at the lowest code in use."
            )


def _require_occasions(spec: GMFML, data: Responses) -> None:
    occasions, degree = int(data.seen.any(0).sum()), spec.growth or 0
    if degree >= occasions and data.ages is None:
        raise InputError(
            f"growth = {degree} needs {degree + 1} occasions, and the data have {occasions}. "
            f"Use growth = {occasions - 1} or less."
        )


def _with_defaults(spec: GMFML, data: Responses) -> GMFML:
    if spec.reference_item is not None:
        item = item_position(spec.reference_item, data.items, "reference_item")
        if spec.known or not np.any(data.item == item):
            raise InputError("'reference_item' needs responses, and no 'known' values. Remove it.")
    if data.ages is not None and spec.ar != 0:
        # Over a fraction of a step, a negative autocorrelation has no meaning.
        spec = spec.replace(priors={"ar": "uniform(0, 1)"} | spec.priors)
        if spec.prior("ar").keywords.get("lower", -1) < 0:
            raise InputError(
                "With each person's own times 'ar' is positive. Use uniform(0, upper)."
            )
    occasions = int(data.seen.any(0).sum())
    effects = len(set(spec.random_effects))
    spare = occasions * (occasions + 1) // 2 - effects * (effects + 1) // 2
    repeated = data.seen.sum(1).max() > 1
    crossed = bool(data.raters) and raters_per_performance(data).max() > 1
    defaults = {
        "growth": min(1, occasions - 1),
        "ar": int(repeated and spare >= 2 and occasions > 1 + effects),
        "severity": "random" if crossed else "fixed",
    }
    return spec.replace(**{key: v for key, v in defaults.items() if getattr(spec, key) is None})
