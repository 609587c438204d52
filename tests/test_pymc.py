"""The built model under PyMC's and ArviZ's own tools, and a fit's `idata` beside it."""

import naive
import numpy as np
import pytest
import xarray as xr
from cases import estimate, item_values, rated
from conftest import ROOT
from test_likelihood import INTEGRATED, SAMPLED, reference_at
from test_nuts import assert_same_posterior

import lirt_bayes as lb
from lirt_bayes.model.axes import parameter_axes
from lirt_bayes.model.design import make_design
from lirt_bayes.routes.choice import marginal_model
from lirt_bayes.routes.grid.route import GridRoute
from lirt_bayes.routes.guided.route import GuidedRoute
from lirt_bayes.routes.plain.route import PlainRoute

L, G = lb.LongitudinalGPCM, lb.GMFML
# An interpreted graph is ready at once, and these tests draw little.
QUICK = {"compile_kwargs": {"mode": "FAST_COMPILE"}}
CASES = {
    "summed": ("waves_nuts", True),
    "waves": ("waves_nuts", False),
    "growth": ("rated_nuts", False),
}


@pytest.fixture(scope="module")
def pm():
    import pymc

    return pymc


@pytest.fixture(scope="module", params=CASES)
def pair(request):
    """A fit, and the model that it is a fit of."""
    name, integrate = CASES[request.param]
    fit = request.getfixturevalue(name)
    return fit, lb.build(fit.spec, fit.data, integrate=integrate)


def some_draws(fit, count=40):
    return fit.idata.isel(chain=[0], draw=slice(count))


def recomputed(pm, model, idata, names):
    """Named variables as the model computes them from the free ones in a posterior."""
    posterior = idata["posterior"].to_dataset().drop_vars(names)
    return pm.sample_posterior_predictive(
        posterior, model, var_names=names, progressbar=False, **QUICK
    )["posterior_predictive"]


def assert_near(draws, fit):
    """Within Monte Carlo error, for a run of at least 30 effective draws."""
    for name in ("discrimination", "threshold", "sd"):
        found = parameter_axes(fit.design, name).values(
            draws[name].mean(("chain", "draw")).to_numpy()
        )
        assert (np.abs(found - fit.table(name).estimate) < 0.7 * fit.table(name).se).all()


@pytest.mark.parametrize(
    ("name", "sampler"),
    [
        ("summed", "nutpie"),
        ("summed", "numpyro"),
        ("growth", "nutpie"),
        ("growth", "numpyro"),
    ],
)
@pytest.mark.slow
def test_pymc_samples_the_same_posterior(pm, name, sampler, request):
    fit = request.getfixturevalue(CASES[name][0])
    model = lb.build(fit.spec, fit.data)
    assert type(model) is pm.Model and ("theta" in model) == (name == "growth")
    idata = pm.sample(
        300, tune=200, chains=1, model=model, nuts_sampler=sampler, random_seed=1, quiet=True
    )
    assert_near(idata["posterior"], fit)
    few = idata.isel(draw=[0])
    found = pm.compute_log_likelihood(few, model=model, progressbar=False, **QUICK)[
        "log_likelihood"
    ]
    first = few["posterior"].isel(chain=0, draw=0)
    values = [
        parameter_axes(fit.design, name).values(first[name].to_numpy())
        for name in fit.labels.parameter.unique()
    ]
    reference = naive.Model(fit.spec, fit.data, fit.labels.assign(estimate=np.concatenate(values)))
    if name == "summed":
        assert found["responses"].shape == (1, 1, fit.data.n_persons)
        expected = reference.marginal(persons=range(10))
    else:
        location = (
            first["theta"].to_numpy().ravel()[fit.data.visit]
            - first["deviation"].to_numpy()[fit.data.rating]
        )
        expected = list(
            map(reference.log_probability, reference.rows[:10], location[:10], strict=True)
        )
    assert found["responses"][0, 0, :10].to_numpy() == pytest.approx(expected, abs=1e-3)


def test_predictions_from_a_fit_are_like_its_data(pm, pair):
    import arviz as az

    fit, model = pair
    idata = pm.sample_posterior_predictive(
        some_draws(fit), model, extend_inferencedata=True, random_seed=1, progressbar=False, **QUICK
    )
    drawn, data = idata["posterior_predictive"]["responses"].to_numpy()[0], fit.data
    for item in range(len(data.items)):
        means = drawn[:, data.item == item].mean(1)
        assert abs(means.mean() - data.score[data.item == item].mean()) < means.std() < 0.12
    assert az.plot_ppc_rootogram(idata, backend="none") is not None
    # The free variables in the fit give its parameters, so none was drawn from its prior.
    names = list(fit.labels.parameter.unique())
    xr.testing.assert_allclose(
        recomputed(pm, model, some_draws(fit, 3), names).to_dataset(),
        some_draws(fit, 3)["posterior"].to_dataset()[names],
    )


def test_stored_traits_can_be_held(pm, rated_nuts):
    model, data = lb.build(rated_nuts.spec, rated_nuts.data), rated_nuts.data
    correlations = []
    for held in (None, ["theta"]):
        idata = pm.sample_posterior_predictive(
            some_draws(rated_nuts),
            model,
            freeze_vars=held,
            random_seed=1,
            progressbar=False,
            **QUICK,
        )
        drawn = idata["posterior_predictive"]["responses"].mean(("chain", "draw")).to_numpy()
        correlations.append(np.corrcoef(drawn, data.score)[0, 1])
    assert correlations[1] > correlations[0] + 0.25


def test_do_and_the_prior_and_the_graph(pm, pair):
    fit, model = pair
    thresholds = np.zeros(fit.idata["posterior"]["threshold"].shape[2:])
    thresholds[0], thresholds[1:] = -1e4, 1e4
    held = pm.do(model, {"threshold": thresholds, "discrimination": np.ones(len(thresholds))})
    prior = pm.sample_prior_predictive(5, held, random_seed=1, **QUICK)
    expected = np.where(fit.data.item == 0, 3, 0)
    assert (prior["prior_predictive"]["responses"].to_numpy() == expected).all()
    edges = pm.model_to_graphviz(model).source
    assert "threshold -> responses" in edges and ("theta -> responses" in edges) == (
        "theta" in model
    )


def test_outliers_are_drawn_from_the_density_that_they_have(pm, rated_nuts):
    from scipy import integrate

    excess = lb.build(rated_nuts.spec, rated_nuts.data)["severity_outlier_raw"]
    divisor = 0.05 / 3 + pm.draw(excess, 3000, random_seed=1, mode="FAST_COMPILE")
    drawn = np.abs(np.random.default_rng(1).normal(0, 0.05 / divisor))

    def mass(start):
        return integrate.quad(lambda x: np.exp(-(x**2) / 18) / (1 + 400 * x**2), start, 30)[0]

    for start in (0.05, 0.3, 1, 3):
        assert (drawn > start).mean() == pytest.approx(mass(start) / mass(0), rel=0.25, abs=1e-3)


def test_the_summed_model_refuses_other_responses(pm, waves):
    model = pm.observe(lb.build(L(), waves), {"responses": 3 - waves.score})
    with pytest.raises(ValueError, match="holds other responses"):
        model.compile_logp(mode="FAST_COMPILE")(model.initial_point())


@pytest.mark.parametrize("raters", [False, True])
def test_find_map_without_priors_gives_the_mml_estimates(pm, raters, waves):
    spec, data = L(), waves
    if raters:
        spec, data = G(severity="fixed", group="group"), rated(60).select(rated(60).time == 0)
        data = lb.read_responses(
            data.to_frame(),
            person="person",
            rater="rater",
            item="item",
            score="score",
            covariates="group",
        )
    fit, model = lb.mml(spec, data), lb.build(spec, data, priors=False)
    options = {"jitter": True, "random_seed": 1, "tol": 1e-13, "progressbar": False, **QUICK}
    found = pm.find_MAP(model=model, compute_hessian=True, return_inferencedata=True, **options)
    names = list(fit.labels.parameter.unique())
    xr.testing.assert_allclose(
        found["posterior"].to_dataset()[names],
        fit.idata["posterior"].to_dataset()[names],
        atol=2e-3,
    )
    covariance = found["fit"]["covariance_matrix"].to_pandas()
    log_sd = next(name for name in covariance.index if name.startswith("sd_raw"))
    if not raters:
        sd = fit.table("sd")
        assert covariance.loc[log_sd, log_sd] ** 0.5 == pytest.approx(
            (sd.se / sd.estimate).item(), rel=1e-3
        )
    with pytest.raises(lb.InputError, match="must be integrated out"):
        lb.build(spec, data, integrate=False, priors=False)


def test_the_plain_model_has_second_derivatives():
    import pytensor.tensor as pt

    model, name = lb.build(*SAMPLED["M2"]), "ar_raw_interval__"
    point = model.initial_point()
    point["theta_raw"] = np.random.default_rng(0).standard_normal(point["theta_raw"].shape)
    gradient = model.dlogp()
    first = [variable.name for variable in model.value_vars].index(name)
    (row,) = pt.grad(gradient.sum(), [model.value_vars[first]])
    both = model.compile_fn([gradient.sum(), row], inputs=model.value_vars, mode="FAST_COMPILE")
    ahead, behind = (both(point | {name: point[name] + np.array([h, 0])})[0] for h in (1e-5, -1e-5))
    assert both(point)[1][0] == pytest.approx((ahead - behind) / 2e-5, rel=1e-5)


@pytest.mark.parametrize(
    "case",
    [
        INTEGRATED["every split"],
        INTEGRATED["three waves"],
        SAMPLED["M11"],
        SAMPLED["splits and facets"],
        SAMPLED["cohorts"],
    ],
)
def test_every_value_stands_under_its_labels(case):
    route = GuidedRoute.of(make_design(*case))
    x = np.random.default_rng(0).uniform(0, 1, route.layout.n_parameters)
    reference, values = reference_at(route, x)
    for name, rows in route.design.labels.items():
        axes = parameter_axes(route.design, name)
        array = xr.DataArray(axes.array(values[name]), axes.coords)
        assert axes.values(array.to_numpy()) == pytest.approx(values[name])
        for row, value in zip(rows.to_dict("records"), values[name], strict=True):
            row |= {
                "score": row.get("step"),
                "given": "none" if row.get("given") is None else str(row["given"]),
            }
            own = {dim: row[dim] for dim in array.dims if row.get(dim) is not None}
            assert value in array.sel(own).to_numpy()
    # Each response finds its own parameters, also where its item is not split.
    array = xr.DataArray(
        parameter_axes(route.design, "discrimination").array(values["discrimination"]),
        parameter_axes(route.design, "discrimination").coords,
    )
    for row in reference.rows:
        version = reference.version(row)
        place = {"item": row["item"], "time": row["time"], "dif_group": row["group"]}
        place["given"] = "none" if version.get("given") is None else str(version["given"])
        found = array.sel({dim: place[dim] for dim in array.dims}).item()
        assert found == reference.get("discrimination", **version)


def test_idata_is_selected_by_item_rater_and_time(rated_nuts, waves_nuts):
    table, means = rated_nuts.parameters(), rated_nuts.idata["posterior"].mean(("chain", "draw"))
    assert means["severity"].sel(rater="r02").item() == pytest.approx(
        estimate(table, "severity", rater="r02")
    )
    assert means["threshold"].sel(item="item2", score=3).item() == pytest.approx(
        estimate(table, "threshold", item="item2", step=3)
    )
    score = lb.scores(rated_nuts).query("person == 7 and time == 2").estimate.item()
    assert means["theta"].sel(person=7, time=2).item() == pytest.approx(score, abs=0.05)
    first = waves_nuts.idata["posterior"].sel(time=1)
    assert (first["mean"] == 0).all() and (first["sd"] == 1).all()


def test_many_splits_make_a_flat_list_and_no_large_array():
    design = lb.new_design({str(g): 4 for g in range(60)}, 40, 3)
    data = lb.simulate(L(), design, item_values(design), seed=1)
    axes = parameter_axes(make_design(L(dif={"item1": "group"}), data), "threshold")
    assert axes.cell.size == 2 * (60 + 39) and axes.coords["threshold_dim"][-1] == "item40, step 2"


def test_replicates_go_into_idata_and_its_file(rated_nuts, tmp_path):
    import arviz as az

    rated_nuts.save(tmp_path / "fit.nc")
    fit = lb.load(tmp_path)
    idata = lb.posterior_predictive(fit, draws=50)
    one = {
        name: idata[name]["responses"].sel(item="item3").sel(rater="r01")
        for name in ("observed_data", "posterior_predictive")
    }
    frame = fit.data.to_frame().query("item == 'item3' and rater == 'r01'")
    assert list(one["observed_data"]) == list(frame.score)
    assert one["posterior_predictive"].mean().item() == pytest.approx(frame.score.mean(), abs=0.25)
    assert az.plot_ppc_rootogram(idata, backend="none") is not None
    fit.save(tmp_path / "fit.nc", overwrite=True)
    xr.testing.assert_identical(lb.load(tmp_path).idata, idata)


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("tests/format_1/*.nc")))
def test_earlier_files_gain_the_free_variables_of_their_parameters(pm, name):
    fit = lb.load(ROOT / f"tests/format_1/{name}.nc")
    few, model = some_draws(fit, 3), PlainRoute.of(fit.design).own
    if fit.method == "mml":
        model = marginal_model(GridRoute.of(fit.design), priors=False)
    names = list(fit.labels.parameter.unique())
    xr.testing.assert_allclose(
        recomputed(pm, model, few, names).to_dataset(), few["posterior"].to_dataset()[names]
    )


def test_models_that_cannot_make_a_fit_are_refused(pm, waves):
    model = lb.build(L(), waves, integrate=False)
    with model.copy() as discrete:
        pm.Bernoulli("class", 0.5)
    for spec, given, options, message in [
        (L(priors={"sd": "half_normal(1)"}), model, {}, "not built from this"),
        (L(), pm.Model(), {}, "not built from this"),
        (L(), pm.do(model, {"sd": [1.0, 1.0]}), {}, "no longer estimates sd"),
        (L(), discrete, {}, "discrete class"),
        (L(), model, {"integrate": True}, "as it was built"),
    ]:
        with pytest.raises(lb.InputError, match=message):
            lb.sample(spec, waves, model=given, **options)
    assert PlainRoute.of(make_design(L(), waves), model).info().get("extension") is None


@pytest.mark.slow
def test_the_jax_back_end_finds_the_same_posterior():
    design = lb.new_design(120, 4, 3, times=2)
    data = lb.simulate(L(), design, item_values(design, 1, mean=0.3, sd=1, correlation=0.5), seed=1)
    spec = L(discrimination="common")
    fit, usual = (
        lb.sample(spec, data, seed=1, backend="jax", draws=2500),
        lb.sample(spec, data, seed=1),
    )
    assert (fit.info["backend"], fit.info["traits"]) == ("jax", "plain")
    assert_same_posterior(fit, usual)
    assert fit.idata["log_prior"].mean().to_dataset().to_dataarray().to_numpy() == pytest.approx(
        usual.idata["log_prior"].mean().to_dataset().to_dataarray().to_numpy(), abs=0.1
    )
    assert lb.loo(fit).elpd == pytest.approx(lb.loo(usual).elpd, abs=0.5)
