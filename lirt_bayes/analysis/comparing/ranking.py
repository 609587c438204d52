"""Score tests of every item from one fit, which tell the screen where to look first.

Each person's score is the gradient of the responses' log-likelihood, averaged over draws of the
latent variables. Their outer product stands in for the information. That is too rough for rare
categories to decide anything, and so the screen confirms the best candidates by fitting them.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from lirt_bayes.analysis.comparing.item_tests import LASTING, ItemTest, freed
from lirt_bayes.analysis.comparing.nesting import tail_chance
from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.inference.search import Maximum
from lirt_bayes.items.item_type import Curves
from lirt_bayes.model.component import repeated
from lirt_bayes.model.measurement.versions import declared_splits, version_keys
from lirt_bayes.spec.models import Spec

_DRAWS, _STEP = 16, 1e-5


def score_tests(null: Maximum, tests: list[ItemTest]) -> list[tuple[float, float]]:
    """For each, its p-value and minus its statistic, which sort the most significant first."""
    scores = _Scores(null)
    return [scores.test(test) for test in tests]


class _Scores:
    def __init__(self, null: Maximum) -> None:
        self.design = design = null.route.design
        data, values = design.data, null.route.reported(null.x)
        version, curves = design.bank.of_response, design.bank.curves(values)
        pair, self.pair_example = distinct_rows(data.person, data.item)
        place = design.parts.place[design.parts.of_response]
        self.by_item = self.by_variance = self.by_trait = np.zeros(1)
        for drawn in null.route.integral(repeated(values, _DRAWS)).states(np.random.default_rng(0)):
            location = drawn.location[design.parts.of_response]
            gradient, information, _ = curves.derivatives(version, location, data.score)
            self.by_item = self.by_item + self._by_item(curves, location) / _DRAWS
            self.by_variance = (
                self.by_variance
                + (np.bincount(pair, gradient) ** 2 - np.bincount(pair, information)) / _DRAWS
            )
            self.by_trait = (
                self.by_trait + np.array([gradient, gradient * drawn.trait[place]]) / _DRAWS
            )
        cell = distinct_rows(design.trait.position, design.means.group[data.person])[0]
        self.of_the_trait = self._by_person(self.by_trait, slice(None), cell)

    def test(self, test: ItemTest) -> tuple[float, float]:
        data = self.design.data
        item = data.items.index(test.item)
        own, spec = np.flatnonzero(data.item == item), test.spec
        if test.test == "dependence":
            spec = freed(spec, data, test.item, "drift")
        null = np.hstack([self.of_the_trait, self._of_versions(spec, own)])
        if test.test == LASTING:
            pairs = data.item[self.pair_example] == item
            added = np.zeros((data.n_persons, 1))
            added[data.person[self.pair_example[pairs]], 0] = self.by_variance[pairs]
        else:
            added = self._of_versions(freed(spec, data, test.item, test.test, test.column), own)
        (before, rank), (after, larger_rank) = (
            _explained(data.shares[:, None] * scores) for scores in (null, np.hstack([null, added]))
        )
        lowers = test.test == LASTING and data.shares @ added[:, 0] < 0
        statistic = 0.0 if lowers else max(after - before, 0.0)
        return tail_chance(statistic, max(larger_rank - rank, 1), test.test == LASTING), -statistic

    def _by_item(self, curves: Curves, location: np.ndarray) -> np.ndarray:
        """Each response's gradient by those parameters of its item that a split would free."""
        design, steps = self.design, np.eye(len(curves.beta))[..., None]
        version, score = design.bank.of_response, design.data.score

        def log_chance(own: Curves) -> np.ndarray:
            return np.log(
                own.probabilities(version, location)[score, np.arange(len(score))] + 1e-300
            )

        steps = steps.sum(0, keepdims=True) if design.spec.steps == "shared" else steps
        moved = [replace(curves, beta=curves.beta + _STEP * step) for step in steps]
        if design.spec.discrimination != "common":
            moved.append(replace(curves, alpha=curves.alpha * (1 + _STEP)))
        return (np.array(list(map(log_chance, moved))) - log_chance(curves)) / _STEP

    def _of_versions(self, spec: Spec, own: np.ndarray) -> np.ndarray:
        keys = version_keys(declared_splits(spec, self.design.data), self.design.data)
        return self._by_person(self.by_item, own, distinct_rows(*keys[:, own] + 1)[0])

    def _by_person(self, rows: np.ndarray, own: np.ndarray | slice, cell: np.ndarray) -> np.ndarray:
        """Person x (each row, within each cell), summed over some responses."""
        data = self.design.data
        place, shape = (data.person[own], cell), (data.n_persons, cell.max() + 1)
        return np.hstack([sparse.coo_array((row[own], place), shape).toarray() for row in rows])


def _explained(scores: np.ndarray) -> tuple[float, int]:
    """The score statistic, as the regression of ones on the persons' scores, and its rank."""
    scores = scores / np.linalg.norm(scores, axis=0).clip(1e-12)
    sizes, axes = np.linalg.eigh(scores.T @ scores)
    kept = sizes > 1e-7
    return float(np.sum((scores.sum(0) @ axes[:, kept]) ** 2 / sizes[kept])), int(kept.sum())
