"""Finding a density's mode and its curvature there."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.linalg import LinAlgError, cholesky, eigh
from scipy.linalg.lapack import dtrtri
from scipy.optimize import Bounds, minimize

from lirt_bayes.backend.coordinates import Coordinates
from lirt_bayes.threads import cores, in_threads

# A precision on the free scales that leaves no doubt of a maximum.
FIRM = 0.1
type Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


def climb(
    objective: Objective,
    start: np.ndarray,
    scale: np.ndarray | float = 1.0,
    limits: tuple[np.ndarray, np.ndarray] | None = None,
    tolerance: float = 1e-3,
    iterations: int = 3000,
) -> np.ndarray:
    """Maximise by L-BFGS, until the gradient per `scale` is below `tolerance`.

    `scale` is a rough standard error for each coordinate.
    """
    level = objective(start)[0]

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(start + scale * z)
        if np.isfinite(value):
            return level - value, -scale * gradient
        # A finite wall, unlike infinity, makes the line search step back.
        return 1e3 + abs(level), 0 * z

    bounds = limits and Bounds(*((limit - start) / scale for limit in limits))
    options = {"gtol": tolerance, "ftol": 1e-13, "maxiter": iterations, "maxcor": 20}
    found = minimize(
        loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return start + scale * found.x


def quasi_newton(
    objective: Objective,
    x: np.ndarray,
    covariance: np.ndarray,
    limits: tuple[np.ndarray, np.ndarray],
    negligible: float,
) -> np.ndarray:
    """Maximise by BFGS from a guess at the `covariance`, which is improved in place.

    Unlike SciPy's, it takes both that guess and limits, and stops on the gain that is left. Near
    the maximum it so needs only one or two evaluations.
    """
    value, gradient = objective(x)
    for _ in range(300):
        free = ~((x <= limits[0]) & (gradient < 0) | (x >= limits[1]) & (gradient > 0))
        step = free * (covariance @ (free * gradient))
        if not gradient @ step / 2 > negligible:
            break
        for length in min(1, 2 / np.abs(step).max()) * 0.3 ** np.arange(6):
            moved = np.clip(x + length * step, *limits)
            if (trial := objective(moved))[0] > value:
                break
        else:
            break
        step, fall = moved - x, gradient - trial[1]
        if (bend := step @ fall) > 0:
            image = covariance @ fall
            half = np.outer(step, (1 + fall @ image / bend) / 2 * step - image) / bend
            covariance += half + half.T
        x, (value, gradient) = moved, trial
    return x


def summed(parts: Sequence[Objective]) -> Objective:
    """The sum of some objectives, which share the cores."""
    pool = ThreadPoolExecutor(cores())

    def total(x: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradients = zip(*pool.map(lambda part: part(x), parts), strict=True)
        return sum(values), np.sum(gradients, axis=0)

    return total


def information(
    objective: Objective, x: np.ndarray, size: int | None = None, threads: bool = False
) -> np.ndarray:
    """Minus the Hessian in the first `size` coordinates, from differences of the exact gradient."""
    size, step, gradient = size or len(x), 2e-6, objective(x)[1]

    found = np.empty((size, size))

    def fill(i: int) -> None:
        moved = x.copy()
        moved[i] += step
        found[i] = (gradient - objective(moved)[1])[:size] / (2 * step)

    if threads:
        in_threads(fill, range(size))
    else:
        for i in range(size):
            fill(i)
    found += found.T
    return found


def along_the_ridge(density: Objective, mode: np.ndarray, basis: np.ndarray) -> Coordinates:
    """Coordinates that bend with the direction in which most parameters move together.

    That is the trait's unit, which multiplies means and thresholds, or a blunt rater's slope, which
    divides that rater's severity. Where it is far less certain than they are, the posterior is a
    thin, curved ridge.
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


def covariance_factor(precision: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """F such that F @ F.T is the covariance, and the least precision along each column.

    Unless every direction is `FIRM`, the columns are the principal axes, with the least certain
    first. None is longer than a precision of `least` would make it.
    """
    size = len(precision)
    try:
        # Many times faster than the eigenvalues, which a firm maximum does not need.
        cholesky(precision - FIRM * np.eye(size), overwrite_a=True)
        return dtrtri(cholesky(precision), overwrite_c=True)[0], np.full(size, FIRM)
    except LinAlgError:
        values, vectors = eigh(precision, overwrite_a=True)
        vectors /= np.sqrt(np.maximum(values, least))
        return vectors, values


def whitening(precision: np.ndarray, least: float) -> np.ndarray:
    """The symmetric root of the covariance, taking no direction's precision as below `least`.

    Being symmetric in standardised units, it keeps each coordinate close to its own parameter,
    so the sampler's own diagonal adaptation can still correct them one by one.
    """
    covariance = _of_eigenvalues(precision.copy(), lambda x: 1 / np.maximum(np.abs(x), least))
    sd = np.sqrt(np.diag(covariance))
    covariance /= np.outer(sd, sd)
    return sd[:, None] * _of_eigenvalues(covariance, lambda x: np.sqrt(np.maximum(x, 1e-12)))


def _of_eigenvalues(matrix: np.ndarray, function: Callable[..., np.ndarray]) -> np.ndarray:
    """A positive function of a symmetric matrix, which is overwritten to save memory."""
    values, vectors = eigh(matrix.T, overwrite_a=True)
    vectors *= np.sqrt(function(values))
    return vectors @ vectors.T
