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
from lirt_bayes.design.defaults import resolved
from lirt_bayes.design.items import Items, category_counts, item_design
from lirt_bayes.design.links import require_linked
from lirt_bayes.design.means import Means, mean_design, require_estimable
from lirt_bayes.design.raters import (
    Raters,
    rater_design,
    with_ratings,
)
from lirt_bayes.design.versions import find_versions, require_anchors, with_responses
from lirt_bayes.design.working_scale import WorkingScale, working_scale
from lirt_bayes.errors import InputError
from lirt_bayes.spec.formula import require_no_idle_power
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
    def informative(self) -> np.ndarray:
        """Marks the responses whose item and rater are not set aside."""
        by_seat = np.append(self.raters.aside, 0)[self.raters.seat] == 0
        by_rater = by_seat[self.raters.condition[self.data.rating]]
        return by_rater & ~self.items.idle[self.items.versions.of_response]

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
        shape = len(self.items.max_score), len(self.mean_columns)
        shares = sparse.coo_array(
            (1 / np.bincount(version)[version], (version, self.mean_row)), shape
        )
        return (shares @ self.mean_columns).reshape(shape[0], -1)


def make_design(spec: Spec, data: Responses, set_aside: bool = False) -> Design:
    """Raises `InputError` unless the data identify the model.

    With `set_aside`, parameters whose likelihood is highest at infinity are held there.
    """
    design = unchecked_design(spec, data, set_aside=set_aside)
    spec, held = design.spec, design.items.held
    _require_zero_used(data)
    require_anchors(design.items.versions, data, design.means.coding.arm, held)
    if isinstance(spec, GMFML):
        _require_occasions(spec, data)
        require_separable(spec, data)
        require_linked(spec, data, design.items, design.means)
    require_estimable(design.means, data, location_is_known=bool(held.any()))
    if not isinstance(spec, GMFML):
        require_seen_together(design.covariance, data)
    return design


def unchecked_design(
    spec: Spec, data: Responses, every_answer: bool = False, set_aside: bool = False
) -> Design:
    require_suited(spec, data)
    return design_as_written(resolved(spec, data), data, every_answer, set_aside)


def design_as_written(
    spec: Spec, data: Responses, every_answer: bool = False, set_aside: bool = False
) -> Design:
    """The design of a specification whose keys are all decided, as those of a fit are."""
    items = item_design(spec, data, find_versions(spec, data, every_answer), set_aside)
    raters = rater_design(spec, data, set_aside)
    return Design(spec, data, items, *trait_design(spec, data, data, items), raters)


def for_persons(design: Design, data: Responses) -> Design:
    """The design's parameters applied to other persons, on its items, times and raters."""
    versions = with_responses(design.items.versions, data, design.data)
    items = replace(design.items, versions=versions, counts=category_counts(versions, data))
    trait = trait_design(design.spec, data, design.means.coding.fitted, items)
    return Design(design.spec, data, items, *trait, with_ratings(design.raters, data))


def trait_design(
    spec: Spec, data: Responses, fitted: Responses, items: Items
) -> tuple[Means, Covariance]:
    means = mean_design(spec, data, fitted, location_is_known=bool(items.held.any()))
    if isinstance(spec, LongitudinalGPCM):
        return means, wave_covariance(spec, data, fitted)
    assert isinstance(spec, GMFML)
    return means, growth_covariance(spec, data, fitted, means)


def require_suited(spec: Spec, data: Responses) -> None:
    """Refuse keys that need something which the data lack, and the reverse."""
    if not isinstance(spec, GMFML | LongitudinalGPCM) or not isinstance(data, Responses):
        raise InputError(
            "Pass a LongitudinalGPCM or GMFML first, and then the result of read_responses, "
            f"not {type(spec).__name__} and {type(data).__name__}."
        )
    if spec.regression:
        require_no_idle_power(spec.regression)
    if not isinstance(spec, GMFML):
        if data.raters or data.facets or data.ages is not None:
            raise InputError(
                "The longitudinal GPCM takes no 'rater', 'facets' or 'age'. Use the family "
                '"gmfml".'
            )
        return
    if spec.cohort and data.ages is None:
        raise InputError("'cohort' concerns age at entry. Name the 'age' column, or remove it.")
    if spec.reference_item is not None:
        item = item_position(spec.reference_item, data.items, "reference_item")
        if spec.known or not np.any(data.item == item):
            raise InputError("'reference_item' needs responses, and no 'known' values. Remove it.")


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
    by_time = (degree and not spec.departures) or set(spec.random_effects) - {"intercept"}
    if by_time and not data.spaced and data.ages is None:
        example = ", ".join(f'"{label}" = {i}' for i, label in enumerate(data.times[:3]))
        raise InputError(
            "The growth curve depends on how far apart the occasions are, and 'times' gives only "
            f"their order. Give each its time, as in times = {{{example}}}."
        )
    if degree >= occasions and data.ages is None:
        raise InputError(
            f"growth = {degree} needs {degree + 1} occasions, and the data have {occasions}. "
            f"Use growth = {occasions - 1} or less."
        )
