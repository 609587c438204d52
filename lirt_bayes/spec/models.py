"""The two model families, which are presets of the components in `model`."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, model_validator

from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.keywords import Keywords, Label, Names, as_tuple
from lirt_bayes.errors import InputError, suggestion
from lirt_bayes.spec.formula import formula_columns
from lirt_bayes.spec.parameters import PARAMETERS
from lirt_bayes.spec.priors import Prior, replacement
from lirt_bayes.spec.terms import COEFFICIENTS, GROWTH_TERMS, ROLES, SPLINE, Term

KNOWABLE = ("discrimination", "threshold", "severity")
MOST_KNOTS = 25
# The keys that may list items.
_BY_ITEM = (
    "item_type",
    "discrimination",
    "drift",
    "dependence",
    "dependence_within",
    "dif",
    "varies",
    "trend",
)
Items = Annotated[Sequence[str], AfterValidator(tuple)]
Numbers = Annotated[tuple[FiniteFloat, ...], BeforeValidator(as_tuple)]
ItemTypeName = Literal["gpcm", "graded", "graded_probit"]
Varying = Literal["all", "thresholds", "difficulty", "slope", "steps"]


class Spline(Keywords):
    """A natural cubic spline through the `knots`, or with a `degree` of 1 straight lines."""

    knots: Numbers
    degree: Literal[1, 3] = 3

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 2 <= len(self.knots) <= MOST_KNOTS or list(self.knots) != sorted({*self.knots}):
            raise InputError(
                f"'knots' cannot be {list(self.knots)}. Give 2 to {MOST_KNOTS} rising times, the "
                "outer ones included."
            )
        return self


def _as_spline(value: Any) -> Any:
    return Spline(**value) if isinstance(value, dict) else value


class RaterKeys(NamedTuple):
    """What a specification says about raters. A family without raters says nothing."""

    random: bool = False
    by_time: bool = False
    heavy_tails: bool = False
    allow_disconnected: bool = False
    slope: bool = False
    steps: str | None = None
    steps_by: str | None = None
    drifts: bool = False
    regression: str | None = None
    within: str | None = None


class Spec(Keywords):
    """What both families share: the measurement model, groups, covariates and priors.

    A key that is set is fitted as written. One left as None is chosen to suit the data, and the
    fit's own `spec` has the choice.

    Attributes
    ----------
    item_type : "gpcm", "graded" or "graded_probit", or dict of item to one of these
        Items that a dict does not list are "gpcm".
    traits : dict of name to items
        Several correlated traits, each with its own origin and unit. Every item measures one.
    discrimination : "free", "common" or list of items
        A slope per item, one for all, or one per listed item and one for the rest.
    steps : "item" or "shared"
        Partial credit, or a rating scale for all items with the same number of categories.
    drift : list of items, or dict of item to occasion
        Items with parameters of their own at each occasion, or at each from the given one on.
    dependence : list of items, or dict of item to item
        Items whose parameters depend on the previous answer to themselves, or to the given item.
    dependence_within : dict of item to item
        The same for the answer to the given item at the same occasion.
    dif : dict of item to column
        Items with parameters of their own in each group of that column.
    varies : "all", "thresholds", "difficulty", "slope" or "steps", or dict of item to one of these
        Which of its parameters such an item frees.
    trend : list of items
        Items whose difficulty follows real time, as the growth curve does or else in a line.
    invariance : "sparse"
        Let every item shift by occasion and group, under a prior that most do not. For NUTS.
    floor_class : bool
        A share of each group gives the lowest answer to everything, and the trait is the rest's.
    group : column
        Groups with means of their own.
    reference_group : group
        The one that sets the scale, and that effects are measured against. By default the first.
    group_sd : bool, or list of columns
        Give each group its own SDs; with a list, each combination of those `group` and `dif`
        columns. On by default, unless a GMFM-L sets `ar`.
    least_for_sd : int
        A group with fewer persons at an occasion takes the SD of the largest group there. It is 20
        where `group_sd` is left unset.
    random_effects : list of terms
        Crossings of columns, such as "person:item", "person:task", "site" and "site:time", whose
        levels each add a normal effect. In the GMFM-L also "intercept", "linear" and so on, or
        "spline": the growth coefficients that vary between persons. By default, a facet that varies
        within persons brings "person:facet", and raters who mark their own pupils "rater_panel".
    testlets : dict of name to items
        Sets of items that share a further effect for each person and occasion, each with its SD.
    regression : str
        A formula on covariates, such as "age + sex", with effects on level and on change.
    constant : str
        A formula whose terms have one effect at all occasions. In both, columns may vary by visit.
    centre_covariates : bool
        Report means and growth at the sample's covariates, and not where they are 0. On by default.
    numeric_groups : bool
        In `regression`, take a `group` or `dif` column of numbers as numbers, and not as labels.
    priors : dict of name to str
        Replaced priors, such as {"threshold": "normal(0, 3)"}.
    known : dict
        Values to hold fixed: "discrimination" and "threshold" by item, "severity" by rater.
    """

    family: ClassVar[str]
    title: ClassVar[str]
    # The component of `model.traits` that the family is a preset of.
    trait_model: ClassVar[str]

    item_type: ItemTypeName | dict[str, ItemTypeName] = "gpcm"
    traits: dict[str, Names] = {}
    discrimination: Literal["free", "common"] | Items = "free"
    steps: Literal["item", "shared"] = "item"
    drift: Names | dict[str, Label] = ()
    dependence: Names | dict[str, str] = ()
    dependence_within: dict[str, str] = {}
    dif: dict[str, str] = {}
    varies: Varying | dict[str, Varying] = "all"
    trend: Names = ()
    invariance: Literal["sparse"] | None = None
    floor_class: bool = False
    group: str | None = None
    reference_group: Label | None = None
    group_sd: bool | Items | None = None
    least_for_sd: Annotated[int, Field(ge=0)] | None = None
    random_effects: Names | None = None
    testlets: dict[str, Names] = {}
    regression: str | None = None
    constant: str | None = None
    centre_covariates: bool | None = None
    numeric_groups: bool = False
    priors: dict[str, str] = {}
    known: dict[str, dict[str, Numbers]] = {}

    @model_validator(mode="after")
    def _check_shared(self) -> Self:
        for name, text in self.priors.items():
            prior = replacement(name, text, self.default_priors)
            default = Prior.parse(self.default_priors[name])
            centred = prior.distribution == default.distribution and prior.arguments[0] == 0
            if self.balances(name) and not centred:
                raise InputError(
                    f"'{name}' is constrained to balance, so its prior must be "
                    f"{default.distribution}(0, width), not {prior}."
                )
        for name in self.known:
            if name not in KNOWABLE:
                raise InputError(f"'known' cannot hold '{name}'. {suggestion(name, KNOWABLE)}")
        self.columns()
        self.term_columns()
        if (self.group_sd or self.reference_group is not None) and not self.groupings:
            key = "group_sd" if self.group_sd else "reference_group"
            raise InputError(f"'{key}' concerns groups. Name a 'group'.")
        if len(self.traits) == 1:
            raise InputError("'traits' needs two or more. For one, list its items in 'items'.")
        split = ("drift", "dependence", "dependence_within", "dif", "trend", "known")
        if self.invariance and (named := [key for key in split if getattr(self, key)]):
            raise InputError(
                f"invariance = \"sparse\" lets every item shift already. Remove '{named[0]}'."
            )
        if self.invariance and self.varies not in ("all", "difficulty", "slope"):
            raise InputError('With invariance = "sparse", \'varies\' is "difficulty" or "slope".')
        for name in self.sd_columns:
            if name not in self.groupings:
                raise InputError(
                    f"'group_sd' lists '{name}', which is in neither 'group' nor 'dif'. "
                    f"{suggestion(name, self.groupings)}"
                )
        return self

    @property
    def groupings(self) -> list[str]:
        """The column that means are reported by, then any other DIF columns."""
        return list(dict.fromkeys(filter(None, [self.group, *self.dif.values()])))

    def group_called(self, group: object) -> str:
        """A group in words, such as 'arm = placebo'."""
        return f"{self.groupings[0]} = {group}"

    @property
    def has_covariates(self) -> bool:
        """Whether anything but the first grouping column shifts the mean."""
        return bool(self.formulas) or len(self.groupings) > 1

    @property
    def sd_columns(self) -> list[str]:
        """The columns whose groups have SDs of their own."""
        return self.groupings[:1] if self.group_sd is True else list(self.group_sd or ())

    @property
    def formulas(self) -> list[str]:
        return list(filter(None, [self.regression, self.constant]))

    def columns(self) -> list[str]:
        """The groups and covariates that the model uses."""
        regressors = (name for formula in self.formulas for name in formula_columns(formula))
        return list(dict.fromkeys([*self.groupings, *regressors]))

    @property
    def random_coefficients(self) -> list[str]:
        """The growth coefficients among the random effects, by rising power."""
        named = [name.strip().casefold() for name in self.random_effects or ()]
        return [term for term in COEFFICIENTS if term in named]

    @property
    def terms(self) -> list[Term]:
        """The other random effects."""
        named = dict.fromkeys(map(Term.parse, self.random_effects or ()))
        return [term for term in named if str(term).casefold() not in COEFFICIENTS]

    def term_columns(self) -> list[str]:
        """The user's own columns in those terms, which may be facets or person-level columns."""
        named = (column for term in self.terms for column in term.columns)
        return [name for name in dict.fromkeys(named) if name not in (*ROLES, *self.testlets)]

    @property
    def scale_is_known(self) -> bool:
        """Whether known values set the trait's unit: a slope does, and so do two thresholds."""
        thresholds = {value for item in self.known.get("threshold", {}).values() for value in item}
        return bool(self.known.get("discrimination")) or len(thresholds) > 1

    @property
    def widening(self) -> tuple[float, float]:
        """(a, b): the default prior on thresholds and steps is wider by sqrt(a + b / slope^2).

        This is nearly a prior on slope x threshold. One on the thresholds themselves rewards
        stretching the scale, once per threshold, and so flattens every slope of a long test.
        """
        return 0.1, 4

    @property
    def has_sparse_prior(self) -> bool:
        return False

    @property
    def rater_keys(self) -> RaterKeys:
        return RaterKeys()

    @property
    def default_priors(self) -> dict[str, str]:
        return {n: p.priors[self.family] for n, p in PARAMETERS.items() if self.family in p.priors}

    def balances(self, name: str) -> bool:
        """Whether the parameter's values sum to zero, unless known ones take that place."""
        return self.family in PARAMETERS[name].balanced_in

    def prior(self, name: str) -> Prior:
        """A parameter that only the other family has takes the default that it has there."""
        defaults = PARAMETERS[name].priors
        usual = defaults.get(self.family) or next(iter(defaults.values()))
        return Prior.parse(self.priors.get(name, usual))

    def decided(self, choices: dict[str, Any]) -> Self:
        """With these choices for the keys that the family has and the user left unset."""
        unset = [key for key in choices if getattr(self, key, "absent") is None]
        return self.replace(**{key: choices[key] for key in unset})

    def for_items(self, items: Sequence[str]) -> Self:
        """With one trait, and without what it says of any other items."""
        wanted = set(map(squeeze, items))

        def kept(listed: Any) -> Any:
            if isinstance(listed, dict):
                return {item: v for item, v in listed.items() if squeeze(item) in wanted}
            return (
                listed if isinstance(listed, str) else [i for i in listed if squeeze(i) in wanted]
            )

        keys = {key: kept(getattr(self, key)) for key in _BY_ITEM}
        keys["known"] = {k: v if k == "severity" else kept(v) for k, v in self.known.items()}
        testlets = {name: kept(own) for name, own in self.testlets.items()}
        keys["testlets"] = {name: own for name, own in testlets.items() if own}
        gone = self.testlets.keys() - keys["testlets"].keys() | (
            {"testlet"} if not keys["testlets"] else set()
        )
        if self.random_effects is not None:
            terms = zip(self.random_effects, map(Term.parse, self.random_effects), strict=True)
            keys["random_effects"] = [
                name
                for name, term in terms
                if not gone & {*term.columns} and squeeze(term.only_item or items[0]) in wanted
            ]
        if self.groupings and not self.invariance:
            keys["group"] = self.groupings[0]
        groupings = {keys.get("group", self.group), *keys["dif"].values()}
        if isinstance(self.group_sd, tuple):
            keys["group_sd"] = [name for name in self.group_sd if name in groupings]
        return self.replace(traits={}, **keys)

    def reported_like(self, other: Spec) -> Self:
        """With the keys that only say how results are reported as they are in `other`."""
        if self.has_covariates and other.has_covariates:
            return self.replace(centre_covariates=other.centre_covariates)
        return self

    def to_dict(self) -> dict[str, Any]:
        """The `[model]` table of a model file."""
        return {"family": self.family} | self.keywords()

    def every_key(self) -> dict[str, Any]:
        """The same with the keys at their defaults too, so that no later default can alter it."""
        return {"family": self.family} | self.model_dump(mode="json")


class LongitudinalGPCM(Spec):
    """The generalised partial credit model with a multivariate normal trait over the occasions.

    Takes the keywords of `Spec`, and these.

    Attributes
    ----------
    correlation : "unstructured" or "markov"
        Beyond two occasions: every pair's own, or each occasion's with the one before.
    shared_baseline : bool
        Give all groups one mean at the first occasion, as randomised arms have.

    References
    ----------
    Olsbjerg and Christensen (2018), SAS macros for longitudinal IRT models.
    """

    family = "longitudinal_gpcm"
    title = "Longitudinal GPCM"
    trait_model = "waves"

    correlation: Literal["unstructured", "markov"] = "unstructured"
    shared_baseline: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.shared_baseline and not self.group:
            raise InputError("'shared_baseline' concerns groups. Name a 'group'.")
        if self.random_coefficients:
            raise InputError(
                f"The longitudinal GPCM frees the trait's covariances already, so it has no random "
                f"'{self.random_coefficients[0]}'. Remove it, or use the family \"gmfml\"."
            )
        return self


class GMFML(Spec):
    """The generalised multilevel facets model for longitudinal data.

    Takes the keywords of `Spec`, and these.

    Attributes
    ----------
    growth, ar : int
        The degree of the growth curve, and the order (0 to 2) of its autoregressive residuals.
        Both default to 1, or to 0 at a single occasion. `growth` may also be a spline, as in
        {"knots": [0, 6, 12, 60]}: natural cubic, or with "degree": 1 piecewise linear.
    residual : bool
        Without it, each person's trait lies on their own curve.
    departures : bool
        Let the means depart from that curve at each occasion. On where `growth` is left unset.
    cohort : bool
        With `age`, give age at entry a coefficient apart from that of time since entry, and one
        on a straight line's slope. On where `growth` is left unset.
    sd_by_time : bool
        Give the residuals an SD at each occasion. On where `group_sd` is on by default, unless
        there are random coefficients.
    severity : "random" or "fixed"
        Whether a rater's severity varies between ratings. Random where the design identifies it:
        some performance has two raters, and most ratings have several items.
    heavy_tails : bool
        Allow for raters far from the rest, whom a normal prior would pull in. On by default.
    sparse_prior : bool
        Put the thresholds' prior on the logit scale, which keeps an item with a category of one or
        two answers from taking an endless slope. On where few responses leave such categories.
    severity_by_time : bool
        Give each rater a severity, and an SD, at each occasion.
    rater_slope : bool
        Let raters differ in how sharply their scores follow the trait.
    rater_steps : "stretch", "free" or False
        Let raters differ in their use of the categories: by one factor on the steps, which is
        above 1 for a rater who crowds the middle, or step by step. With `rater_slope` it is
        "stretch" by default, since a central rater would otherwise pass for a sharp one.
    rater_drift : bool
        Let each rater's severity follow a random walk. On where the data have a `rating_time`.
    rater_regression : str
        A formula on the raters' own columns, for their severities and any slopes and stretches.
    raters_within : facet, or "item"
        Centre the raters within the stations that they serve. A station's difficulty then includes
        its examiners' mean severity.
    steps_by : facet
        Give each of its levels, such as each task, steps of its own.
    heteroskedastic : bool
        Give each group its own covariance of the random growth coefficients.
    reference_item : item
        Report on the scale where this item's slope is 1.
    allow_disconnected : bool
        Go on although no chain links some panels of raters. Panels that share no person are taken
        to have rated alike persons; those of different items, facets or arms, to be as harsh.

    References
    ----------
    Hung and Wang (2012), The generalized multilevel facets model for longitudinal data.
    """

    family = "gmfml"
    title = "GMFM-L"
    trait_model = "growth"

    growth: Annotated[
        Annotated[int, Field(ge=0, lt=len(GROWTH_TERMS))] | Spline | None,
        BeforeValidator(_as_spline),
    ] = None
    residual: bool = True
    ar: Literal[0, 1, 2] | None = None
    departures: bool | None = None
    cohort: bool | None = None
    sd_by_time: bool | None = None
    severity: Literal["random", "fixed"] | None = None
    heavy_tails: bool | None = None
    sparse_prior: bool | None = None
    severity_by_time: bool = False
    rater_slope: bool = False
    rater_steps: Literal["stretch", "free", False] | None = None
    rater_drift: bool | None = None
    rater_regression: str | None = None
    raters_within: str | None = None
    steps_by: str | None = None
    heteroskedastic: bool = False
    reference_item: str | None = None
    allow_disconnected: bool = False

    @property
    def widening(self) -> tuple[float, float]:
        """The slopes set the unit here, so nothing can stretch. Both agree at a slope of 1."""
        return (0.01, 2) if self.sparse_prior else (1, 1)

    @property
    def has_sparse_prior(self) -> bool:
        return bool(self.sparse_prior)

    @property
    def rater_keys(self) -> RaterKeys:
        return RaterKeys(
            random=self.severity == "random",
            by_time=self.severity_by_time,
            heavy_tails=bool(self.heavy_tails),
            allow_disconnected=self.allow_disconnected,
            slope=self.rater_slope,
            steps=self.rater_steps or None,
            steps_by=self.steps_by,
            drifts=bool(self.rater_drift),
            regression=self.rater_regression,
            within=self.raters_within,
        )

    def reported_like(self, other: Spec) -> Self:
        alike = super().reported_like(other)
        if isinstance(other, GMFML):
            return alike.replace(reference_item=other.reference_item)
        return alike

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.heteroskedastic and not (self.group and self.random_coefficients):
            raise InputError(
                "'heteroskedastic' needs a 'group', and growth terms in 'random_effects'. Add them."
            )
        is_spline, random = isinstance(self.growth, Spline), self.random_coefficients
        if odd := [
            name for name in random if name != "intercept" and (name == SPLINE) != is_spline
        ]:
            raise InputError(
                f"'random_effects' has '{odd[0]}', which is no term of this 'growth'. A spline's "
                'are "intercept" and "spline".'
            )
        if is_spline and self.cohort:
            raise InputError(
                "'cohort' needs a polynomial 'growth'. Put age at entry in 'constant'."
            )
        if not self.residual and (self.ar or self.group_sd or self.sd_by_time or not random):
            raise InputError(
                "Without a residual, persons differ only by growth terms in 'random_effects', such "
                "as \"intercept\". Add those, and remove any 'ar', 'group_sd' and 'sd_by_time'."
            )
        if self.rater_regression:
            formula_columns(self.rater_regression)
        if self.rater_drift and self.severity_by_time:
            raise InputError(
                "Severity follows either 'rater_drift' or 'severity_by_time'. Keep one."
            )
        if self.traits and self.reference_item:
            raise InputError("'reference_item' can set the unit of one trait only. Remove it.")
        return self


def spec_from_dict(table: dict[str, Any]) -> Spec:
    families = {kind.family: kind for kind in (LongitudinalGPCM, GMFML)}
    keywords = dict(table)
    family = str(keywords.pop("family", ""))
    if family.casefold() not in families:
        raise InputError(f"[model] needs a known 'family'. {suggestion(family, families)}")
    return families[family.casefold()](**keywords)
