"""The models, one component to a function. Both families are made of the same components."""

import pymc as pm
import pytensor.tensor as pt

from lirt_bayes.design.plan import OUTLIERS
from lirt_bayes.graph.parts import Parts, Tensor
from lirt_bayes.spec.priors import NARROW, WIDE


def measurement(parts: Parts, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    """Slopes and thresholds of every item version.

    By default a threshold is centred on the mean trait of those who answered the version, and its
    prior widens as the slope shrinks: a flat item needs distant thresholds to give ordinary
    frequencies. The free coordinate is then close to a marginal logit, which samples well.
    """
    alpha = pt.exp(parts.linear("slope", pt.log(parts.free("slope"))))
    width = parts["breadth"] * pt.sqrt(1 + parts["widening"] / alpha**2)
    centre = parts.linear("centre", coefficients)
    own = centre + parts.linear("owner", width) * parts.free("threshold")
    steps = parts.linear("step_width", width) * parts.free("step")
    return alpha, parts.linear("threshold", own) + parts.linear("step", steps)


def identified(parts: Parts, beta: Tensor, coefficients: Tensor) -> dict[str, Tensor]:
    """Thresholds and mean coefficients, moved together to the origin that results use."""
    on_user_scale = parts.linear("coefficient", coefficients)
    origin = parts.linear("item_origin", beta) + parts.linear("mean_origin", on_user_scale)
    return {
        "origin": origin,
        "threshold": beta - origin.sum(),
        "coefficient": on_user_scale - origin.sum() * parts["level"],
    }


def integrated(parts: Parts) -> dict[str, Tensor]:
    """theta_t ~ Normal(mean_t, sd_t), a Markov chain over the occasions, integrated out."""
    coefficients = parts.free("coefficient")
    alpha, beta = measurement(parts, coefficients)
    sd, rho = parts.free("sd"), parts.free("correlation")
    arguments = {
        "alpha": alpha,
        "beta": beta,
        "location": parts.linear("location", coefficients),
        "scale": parts.linear("cell_sd", sd),
        "shift": parts.linear("shift", coefficients) / parts.linear("shift_sd", sd),
        "correlation": rho,
    }
    pm.Potential("responses", parts.log_density(*arguments.values()))
    effects = parts.linear("effect", coefficients)
    return arguments | identified(parts, beta, coefficients) | {"sd": sd, "effect": effects}


def outliers(parts: Parts, key: str, spread: Tensor) -> Tensor:
    """Shifts ~ Cauchy(0, NARROW), damped by Normal(0, WIDE): nearly all slight, and a few large.

    The free coordinate is the shift on a log scale until the data can tell it from the spread, and
    in units of their error beyond. So its posterior is about as wide wherever it lies.
    """

    def shift(raw: Tensor, error: Tensor) -> Tensor:
        return error * pt.arcsinh(NARROW / error * pt.sinh(raw))

    def log_density(raw: Tensor, error: Tensor) -> Tensor:
        value = shift(raw, error)
        log_jacobian = pt.log(pt.cosh(raw) / pt.cosh(value / error))
        return log_jacobian - pt.log1p((value / NARROW) ** 2) - (value / WIDE) ** 2 / 2

    error = pt.sqrt(spread**2 + parts[f"{key}_variance"] + (2 * NARROW) ** 2)
    raw = parts.variable(key, pm.CustomDist, error, logp=log_density)
    return parts.linear(key, shift(raw, error))


def pooled(parts: Parts, key: str) -> tuple[Tensor, Tensor]:
    """Effects ~ Normal(outliers, spread), and that spread.

    The free coordinate is the effect in units of its posterior SD. That is the centred form when
    the data say much, and the non-centred form when the spread vanishes, so neither funnel arises.
    """
    spread, information = parts.free(f"{key}_spread"), parts[f"{key}_information"]
    sd = spread.sum()
    stretch = pt.sqrt(1 + sd**2 * information)
    centre = outliers(parts, OUTLIERS[key], sd) if key in OUTLIERS else 0.0
    raw = parts.variable(key, pm.Normal, centre * sd * information / stretch, stretch)
    return centre / stretch**2 + sd / stretch * raw, spread


def raters(parts: Parts) -> dict[str, Tensor]:
    """D ~ Normal(m_r + d_rt, s_rt^2), with pooled m, d and log s, and further fixed facets."""
    main, spread = pooled(parts, "severity")
    drift, drift_spread = pooled(parts, "severity_drift")
    log_sd_mean = parts.free("log_sd_mean")
    log_sd, log_sd_spread = pooled(parts, "log_sd")
    severity = parts.linear("main", main) + parts.linear("drift", drift)
    return {
        "effect": severity + parts.linear("facet", parts.free("facet")),
        "severity_sd": pt.exp(log_sd_mean.sum() + log_sd),
        "severity_spread": spread,
        "severity_drift_spread": drift_spread,
        "log_sd_mean": log_sd_mean,
        "log_sd_spread": log_sd_spread,
    }


def sampled(parts: Parts) -> dict[str, Tensor]:
    """theta ~ Normal(mean, residual covariance + Z Tau Z') and L = theta - D, both sampled."""
    coefficients = parts.free("coefficient")
    alpha, beta = measurement(parts, coefficients)
    free = {
        key: parts.free(key) for key in ("sd", "correlation", "effect_sd", "effect_correlation")
    }
    rater = raters(parts)
    # The kernel measures from the items' centre, so that its guide's anchors move with them.
    pivot = parts.linear("pivot", beta).sum()
    arguments = {
        "alpha": alpha,
        "beta": beta - pivot,
        "mean": parts.linear("mean", coefficients) - pivot,
        "residual_sd": parts.linear("residual_sd", free["sd"]),
        "partial": parts.linear("partial", free["correlation"]) ** parts["gap"],
        "effect_sd": free["effect_sd"],
        "effect_partial": parts.linear("effect_partial", free["effect_correlation"]),
        "offset": parts.linear("offset", rater["effect"]),
        "spread": parts.linear("spread", rater["severity_sd"]),
    }
    # The kernel holds the latent variables' density, hence flat priors here.
    latent = parts.variable("trait", pm.Flat), parts.variable("deviation", pm.Flat)
    pm.Potential("responses", parts.log_density(*arguments.values(), *latent))
    shown = identified(parts, beta, coefficients)
    return arguments | free | rater | shown | {"origin": shown["origin"] - pivot}
