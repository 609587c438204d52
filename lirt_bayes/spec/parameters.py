"""Every parameter's support, default prior, search limits and rescaling, in one record each."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto


class Support(Enum):
    REAL = auto()
    POSITIVE = auto()
    # An SD that may well be 0.
    MAY_VANISH = auto()
    CORRELATION = auto()
    # Coefficients whose partial autocorrelations lie within -1 to 1.
    STATIONARY = auto()
    SHARE = auto()


class Scaling(Enum):
    """What becomes of a value when the trait is multiplied by c."""

    TIMES_C = auto()
    OVER_C = auto()
    PLUS_LOG_C = auto()
    UNCHANGED = auto()


class Part(Enum):
    """What a parameter describes."""

    ITEMS = auto()
    MEAN = auto()
    COVARIANCE = auto()
    # Classes of persons beside those whom the trait describes.
    CLASSES = auto()
    RATERS = auto()
    # The levels of random effects that persons share.
    SHARED = auto()
    # The distribution of other parameters, which only NUTS estimates.
    PRIOR = auto()


@dataclass(frozen=True)
class Parameter:
    """What holds for a parameter whatever the data.

    `priors` has its default prior in each family that lets users replace it. In the families of
    `balanced_in` its values sum to zero, which only a centred prior treats alike. MML searches
    its unconstrained free values within `limits`, so that a search for infinity comes to an end.
    """

    name: str
    part: Part
    support: Support = Support.REAL
    scaling: Scaling = Scaling.TIMES_C
    priors: dict[str, str] = field(default_factory=dict)
    balanced_in: tuple[str, ...] = ()
    limits: tuple[float, float] = (-200, 200)


# Slopes per trait SD. At the upper limit an item's curves are steps, for any practical purpose.
FLATTEST, STEEPEST = 0.01, 40.0
_PAPER_1, _PAPER_2 = "longitudinal_gpcm", "gmfml"
_NEARLY_ONE = (-8.5, 8.5)


def _both(prior: str) -> dict[str, str]:
    return dict.fromkeys((_PAPER_1, _PAPER_2), prior)


_RECORDS = (
    Parameter(
        "discrimination",
        Part.ITEMS,
        Support.POSITIVE,
        Scaling.OVER_C,
        {_PAPER_1: "lognormal(0.5, 1)", _PAPER_2: "lognormal(0, 1)"},
        balanced_in=(_PAPER_2,),
        limits=(math.log(FLATTEST), math.log(STEEPEST)),
    ),
    Parameter(
        "threshold",
        Part.ITEMS,
        priors={_PAPER_1: "normal(0, 5)", _PAPER_2: "normal(0, 3)"},
        limits=(-60, 60),
    ),
    Parameter("difficulty", Part.ITEMS, balanced_in=(_PAPER_2,)),
    Parameter(
        "step",
        Part.ITEMS,
        priors={_PAPER_1: "normal(0, 5)", _PAPER_2: "normal(0, 3)"},
        balanced_in=(_PAPER_1, _PAPER_2),
    ),
    # Times the slope, the distance between two thresholds of a graded item.
    Parameter(
        "threshold_gap",
        Part.ITEMS,
        Support.POSITIVE,
        Scaling.UNCHANGED,
        _both("lognormal(0, 1.5)"),
        limits=(-12, math.log(60)),
    ),
    Parameter("trend", Part.ITEMS, priors=_both("normal(0, 2)")),
    Parameter("mean", Part.MEAN, priors={_PAPER_1: "normal(0, 5)"}),
    Parameter("growth", Part.MEAN, priors={_PAPER_2: "normal(0, 5)"}),
    Parameter("regression", Part.MEAN),
    Parameter("constant", Part.MEAN),
    Parameter("cohort", Part.MEAN),
    Parameter("departure", Part.MEAN),
    Parameter(
        "sd",
        Part.COVARIANCE,
        Support.POSITIVE,
        priors={_PAPER_1: "lognormal(0, 0.7)", _PAPER_2: "lognormal(0, 1)"},
        limits=(-5, 5),
    ),
    Parameter("innovation_sd", Part.COVARIANCE, Support.POSITIVE),
    Parameter(
        "correlation",
        Part.COVARIANCE,
        Support.CORRELATION,
        Scaling.UNCHANGED,
        {_PAPER_1: "uniform(-1, 1)"},
        limits=_NEARLY_ONE,
    ),
    Parameter(
        "ar",
        Part.COVARIANCE,
        Support.STATIONARY,
        Scaling.UNCHANGED,
        {_PAPER_2: "uniform(-1, 1)"},
        limits=_NEARLY_ONE,
    ),
    Parameter(
        "random_sd",
        Part.COVARIANCE,
        Support.MAY_VANISH,
        priors=_both("half_normal(2)"),
        limits=(-30, 30),
    ),
    Parameter(
        "random_correlation",
        Part.COVARIANCE,
        Support.CORRELATION,
        Scaling.UNCHANGED,
        {_PAPER_2: "beta(2, 2)"},
        limits=_NEARLY_ONE,
    ),
    Parameter(
        "floor_share",
        Part.CLASSES,
        Support.SHARE,
        Scaling.UNCHANGED,
        _both("uniform(0, 1)"),
        limits=(-14, 14),
    ),
    Parameter("severity", Part.RATERS),
    Parameter("severity_sd", Part.RATERS, Support.MAY_VANISH, limits=(-30, 30)),
    Parameter("facet", Part.RATERS, priors={_PAPER_2: "normal(0, 3)"}, balanced_in=(_PAPER_2,)),
    Parameter(
        "facet_step", Part.RATERS, priors={_PAPER_2: "normal(0, 2)"}, balanced_in=(_PAPER_2,)
    ),
    # The free values of these two are contrasts of their logs.
    Parameter("rater_slope", Part.RATERS, Support.POSITIVE, Scaling.UNCHANGED, limits=(-8, 8)),
    Parameter("rater_stretch", Part.RATERS, Support.POSITIVE, Scaling.UNCHANGED, limits=(-8, 8)),
    Parameter("rater_step", Part.RATERS),
    Parameter("rater_regression", Part.RATERS, priors={_PAPER_2: "normal(0, 2)"}),
    *(
        Parameter(name, Part.RATERS, scaling=Scaling.UNCHANGED, priors={_PAPER_2: "normal(0, 1)"})
        for name in ("rater_slope_regression", "rater_stretch_regression")
    ),
    Parameter("random_effect", Part.SHARED),
    Parameter(
        "severity_spread", Part.PRIOR, Support.MAY_VANISH, priors={_PAPER_2: "half_normal(1)"}
    ),
    Parameter(
        "severity_drift_spread", Part.PRIOR, Support.MAY_VANISH, priors={_PAPER_2: "half_normal(1)"}
    ),
    Parameter(
        "log_sd_mean", Part.PRIOR, scaling=Scaling.PLUS_LOG_C, priors={_PAPER_2: "normal(-0.5, 1)"}
    ),
    Parameter(
        "log_sd_spread",
        Part.PRIOR,
        Support.MAY_VANISH,
        Scaling.UNCHANGED,
        {_PAPER_2: "half_normal(0.5)"},
    ),
    *(
        Parameter(
            name, Part.PRIOR, Support.MAY_VANISH, Scaling.UNCHANGED, {_PAPER_2: "half_normal(0.5)"}
        )
        for name in ("rater_slope_spread", "rater_stretch_spread")
    ),
    Parameter(
        "rater_step_spread", Part.PRIOR, Support.MAY_VANISH, priors={_PAPER_2: "half_normal(1)"}
    ),
    # Of the change from the first rating time to the last: by rater, and of all raters together.
    *(
        Parameter(name, Part.PRIOR, Support.POSITIVE, priors={_PAPER_2: "lognormal(-1.5, 1)"})
        for name in ("drift_sd", "shared_drift_sd")
    ),
    Parameter("shift_scale", Part.PRIOR, Support.POSITIVE, priors=_both("half_normal(0.1)")),
    Parameter(
        "slope_shift_scale",
        Part.PRIOR,
        Support.POSITIVE,
        Scaling.UNCHANGED,
        _both("half_normal(0.1)"),
    ),
)
# In the order that tables list them.
PARAMETERS = {record.name: record for record in _RECORDS}


def names_of(*kinds: Part | Support) -> list[str]:
    """The parameters of these parts, or with these supports."""
    return [name for name, record in PARAMETERS.items() if {record.part, record.support} & {*kinds}]
