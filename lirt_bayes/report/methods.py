"""A paragraph for a paper's methods section, and the works that it cites."""

from collections.abc import Iterator

from lirt_bayes.inference.diagnostics import LEAST_ESS, MOST_R_HAT
from lirt_bayes.results.fit import Fit
from lirt_bayes.spec.models import GMFML, LongitudinalGPCM
from lirt_bayes.spec.terms import PANEL

# By how the text cites them.
REFERENCES = {
    "Abril-Pla et al., 2023": "Abril-Pla, O., et al. (2023). PyMC: a modern, and comprehensive "
    "probabilistic programming framework in Python. PeerJ Computer Science, 9, e1516.",
    "Bock and Aitkin, 1981": "Bock, R. D., and Aitkin, M. (1981). Marginal maximum likelihood "
    "estimation of item parameters: application of an EM algorithm. Psychometrika, 46, 443-459.",
    "Cai, 2010": "Cai, L. (2010). A two-tier full-information item factor analysis model with "
    "applications. Psychometrika, 75, 581-612.",
    "Hoffman and Gelman, 2014": "Hoffman, M. D., and Gelman, A. (2014). The No-U-Turn sampler: "
    "adaptively setting path lengths in Hamiltonian Monte Carlo. Journal of Machine Learning "
    "Research, 15, 1593-1623.",
    "Hung and Wang, 2012": "Hung, L.-F., and Wang, W.-C. (2012). The generalized multilevel facets "
    "model for longitudinal data. Journal of Educational and Behavioral Statistics, 37, 231-255.",
    "Jin and Wang, 2018": "Jin, K.-Y., and Wang, W.-C. (2018). A new facets model for rater's "
    "centrality/extremity response style. Journal of Educational Measurement, 55, 543-563.",
    "Linacre, 1989": "Linacre, J. M. (1989). Many-facet Rasch measurement. Chicago: MESA Press.",
    "Masters, 1982": "Masters, G. N. (1982). A Rasch model for partial credit scoring. "
    "Psychometrika, 47, 149-174.",
    "Muraki, 1992": "Muraki, E. (1992). A generalized partial credit model: application of an EM "
    "algorithm. Applied Psychological Measurement, 16, 159-176.",
    "Olsbjerg and Christensen, 2018": "Olsbjerg, M., and Christensen, K. B. (2018). SAS macros for "
    "longitudinal IRT models. Preprint, University of Copenhagen.",
    "Piironen and Vehtari, 2017": "Piironen, J., and Vehtari, A. (2017). Sparsity information and "
    "regularization in the horseshoe and other shrinkage priors. Electronic Journal of Statistics, "
    "11, 5018-5051.",
    "Samejima, 1969": "Samejima, F. (1969). Estimation of latent ability using a response pattern "
    "of graded scores. Psychometrika Monograph 17.",
    "Uto, 2023": "Uto, M. (2023). A Bayesian many-facet Rasch model with Markov modeling for rater "
    "severity drift. Behavior Research Methods, 55, 3910-3928.",
    "Uto and Ueno, 2020": "Uto, M., and Ueno, M. (2020). A generalized many-facet Rasch model and "
    "its Bayesian estimation using Hamiltonian Monte Carlo. Behaviormetrika, 47, 469-496.",
    "Vehtari et al., 2021": "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., and Bürkner, "
    "P.-C. (2021). Rank-normalization, folding, and localization: an improved R-hat for assessing "
    "convergence of MCMC. Bayesian Analysis, 16, 667-718.",
}
_ITEM_MODELS = {
    "gpcm": "the generalized partial credit model (Muraki, 1992)",
    "graded": "the graded response model (Samejima, 1969)",
    "graded_probit": "the graded response model with a probit link (Samejima, 1969)",
}


def methods(fit: Fit) -> tuple[str, list[str]]:
    parts = _items, _trait, _raters, _effects, _estimation
    text = " ".join(sentence for part in parts for sentence in part(fit))
    return text, [work for cited, work in REFERENCES.items() if f"({cited})" in text]


def _items(fit: Fit) -> Iterator[str]:
    spec, data = fit.spec, fit.data
    types = spec.item_type
    kinds = [types] if isinstance(types, str) else list(types.values())
    kinds += ["gpcm"] * (not isinstance(types, str) and len(types) < len(data.items))
    model = _and([_ITEM_MODELS[kind] for kind in dict.fromkeys(kinds)])
    if spec.discrimination == "common":
        is_rasch = set(kinds) == {"gpcm"}
        model = (
            "the partial credit model (Masters, 1982)" if is_rasch else f"{model}, with one slope"
        )
    at = f" at up to {data.n_times} occasions" * (data.n_times > 1)
    by = f", scored by {_count(len(data.raters), 'rater')}," if data.raters else ""
    yield (
        f"We analysed the responses of {_count(int(data.seen.any(1).sum()), 'person')} to "
        f"{_count(len(data.items), 'item')}{at}{by} with {model}."
    )
    if data.reversed_items:
        every = data.reversed_items == data.items
        yield f"We reversed {'all items' if every else _and(data.reversed_items)}."
    if spec.known:
        yield f"We held values of {_and(list(spec.known))} fixed, as known from a calibration."
    if spec.steps == "shared" and len(data.items) > 1:
        yield "Items with the same number of categories shared their steps."
    splits = {
        "over time": spec.drift,
        "by an earlier answer": spec.dependence,
        "by another answer at the same occasion": spec.dependence_within,
        "between groups": spec.dif,
    }
    for how, names in splits.items():
        if names:
            yield f"The parameters of {_and(list(names))} were allowed to differ {how}."
    if spec.trend:
        yield f"The difficulty of {_and(list(spec.trend))} followed a trend in time."
    if spec.invariance:
        yield "All items could shift, under a regularised horseshoe (Piironen and Vehtari, 2017)."
    elif data.n_times > 1:
        others = "The other items" if spec.trend or any(splits.values()) else "The items"
        yield f"{others} were held invariant over time."


def _trait(fit: Fit) -> Iterator[str]:
    spec, data = fit.spec, fit.data
    trait = f"The correlated traits {_and(list(spec.traits))}" if spec.traits else "The trait"
    was = "were" if spec.traits else "was"
    if data.n_times == 1:
        yield f"{trait} {was} normally distributed."
    elif isinstance(spec, LongitudinalGPCM):
        kind = "first-order Markov" if spec.correlation == "markov" else "unstructured"
        yield (
            f"{trait} {was} multivariate normal over the occasions, with {kind} correlations "
            "(Olsbjerg and Christensen, 2018)."
        )
    elif isinstance(spec, GMFML):
        yield f"{trait} followed {_growth(spec, data.ages is not None)} (Hung and Wang, 2012)."
    if spec.groupings:
        what = "Means and SDs" if spec.group_sd else "Means"
        shared = isinstance(spec, LongitudinalGPCM) and spec.shared_baseline
        yield f"{what} differed by {_and(spec.groupings)}{', from one baseline mean' * shared}."
    if spec.formulas:
        yield f"The mean was regressed on {' + '.join(spec.formulas)}."
    if spec.floor_class:
        yield "A latent class gave the lowest answer throughout."


def _growth(spec: GMFML, own_times: bool) -> str:
    if isinstance(spec.growth, int):
        shape = f"a polynomial growth curve of degree {spec.growth}"
        curve = {0: "a constant mean", 1: "a linear growth curve"}.get(spec.growth, shape)
    else:
        curve = "a spline in time"
    features = {
        "piecewise linear departures"
        if own_times
        else "a departure at each occasion": spec.departures,
        "a cohort effect": spec.cohort,
        f"random coefficients ({', '.join(spec.random_coefficients)})": spec.random_coefficients,
        f"AR({spec.ar}) residuals" if spec.ar else "independent residuals": spec.residual,
    }
    present = [name for name, has in features.items() if has]
    return f"{curve}, with {_and(present)}" if present else curve


def _raters(fit: Fit) -> Iterator[str]:
    keys, data = fit.spec.rater_keys, fit.data
    if data.raters:
        features = {
            "a severity (Linacre, 1989)": True,
            "an SD of severity between ratings (Hung and Wang, 2012)": keys.random,
            "a severity at each occasion": keys.by_time and not keys.drifts,
            "a drift in severity while marking (Uto, 2023)": keys.drifts,
            "a slope (Uto and Ueno, 2020)": keys.slope,
            "a stretch of the steps (Jin and Wang, 2018)": keys.steps == "stretch",
            "steps of their own": keys.steps == "free",
        }
        yield f"Each rater had {_and([name for name, has in features.items() if has])}."
    if keys.regression:
        yield f"The raters' parameters were regressed on {keys.regression}."
    if keys.within:
        yield f"Severities were centred within {keys.within}."
    if data.facets:
        yield f"The model allowed for {_and(list(data.facets))}."
    if keys.steps_by:
        yield f"Steps differed by {keys.steps_by}."


def _effects(fit: Fit) -> Iterator[str]:
    names = [own.name + " (Cai, 2010)" * bool(own.items) for own in fit.design.terms.crossings]
    if fit.method == "mml" and PANEL in names:
        names.remove(PANEL)
        yield "Persons with the same raters shared a fixed effect."
    if names:
        yield f"There were normal random effects of {_and(names)}."
    if len(fit.data) < len(fit.data.items) * fit.data.seen.size:
        yield "Responses that were not given were taken as missing at random."


def _estimation(fit: Fit) -> Iterator[str]:
    info = fit.info
    program = f"lirt-bayes {info['versions']['lirt-bayes']}, on PyMC (Abril-Pla et al., 2023)"
    if fit.method == "mml":
        errors = "the observed information"
        if fit.data.weights is not None:
            errors = "the sandwich estimator for the survey weights"
        yield (
            f"We fitted the model by marginal maximum likelihood (Bock and Aitkin, 1981) in "
            f"{program}. The 95% intervals are Wald's, from {errors}."
        )
    else:
        yield (
            f"We sampled the posterior with the No-U-Turn sampler (Hoffman and Gelman, 2014) in "
            f"{program}, keeping {info['chains']} chains of {info['draws']:,} draws. We report "
            "posterior means with central 95% intervals."
        )
    if not fit.converged:
        yield "THE FIT DID NOT CONVERGE."
    elif fit.method == "nuts":
        yield (
            f"No draw diverged, R-hat was at most {MOST_R_HAT} and effective sample sizes were at "
            f"least {LEAST_ESS} (Vehtari et al., 2021)."
        )


def _and(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
