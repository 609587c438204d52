import numpy as np
import pytest
from test_likelihood import INTEGRATED, SAMPLED
from test_nuts import assert_same_posterior

import lirt_bayes as lb
from lirt_bayes.design.design import make_design
from lirt_bayes.design.plan import make_plan
from lirt_bayes.graph.compiled import Density

CASES = {"three waves": True, "facets": True, "M11": False, "M5": False, "unstructured": False}


@pytest.mark.parametrize(("name", "integrated"), CASES.items())
def test_the_plain_expression_equals_the_kernel(name, integrated):
    import jax

    from lirt_bayes.graph.for_jax import jax_density

    plan = make_plan(make_design(*(INTEGRATED if integrated else SAMPLED)[name]), integrated)
    plan = plan.updated(grid=np.linspace(-9, 9, 80)) if integrated else plan
    x = plan.start + 0.2 * np.random.default_rng(0).standard_normal(len(plan.start))
    (value, gradient), expected = jax.jit(jax_density(plan))(x), Density(plan)(x)
    assert float(value) == pytest.approx(expected[0], rel=1e-9)
    assert np.array(gradient) == pytest.approx(expected[1], rel=1e-6, abs=1e-7)


def test_numpyro_finds_the_same_posterior(waves, waves_nuts):
    fit = lb.sample(lb.LongitudinalGPCM(), waves, seed=1, backend="jax")
    assert fit.info["backend"] == "jax"
    assert_same_posterior(fit, waves_nuts)
