import json
import os
from pathlib import Path

import pytest
from cases import GROWTH, rated, scrambled

import lirt_bayes as lb
from lirt_bayes.analysis.studies import published
from lirt_bayes.model.design import make_design
from lirt_bayes.routes.grid.route import GridRoute
from lirt_bayes.routes.guided.marginal import ImportanceRoute
from lirt_bayes.routes.guided.route import GuidedRoute

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("LIRT_SHARED", ROOT.parent / "shared"))
WORKER = os.environ.get("PYTEST_XDIST_WORKER")
if WORKER:
    # With one folder the workers would take turns at compiling.
    os.environ.setdefault("PYTENSOR_FLAGS", f"base_compiledir={ROOT / 'build' / WORKER}")


@pytest.fixture(scope="session", autouse=True)
def compiled_once():
    """Two workers share out the graphs that both will need."""
    plain, wide = (
        make_design(
            lb.LongitudinalGPCM(floor_class=flag),
            scrambled(lb.new_design(9, 3, 3, times=2), missing=0),
        )
        for flag in (False, True)
    )
    styled = make_design(lb.GMFML(rater_slope=True), scrambled(lb.new_design(9, 3, 3, raters=3)))
    shares = {
        "gw0": [(GridRoute, plain), (GuidedRoute, plain), (GuidedRoute, styled)],
        "gw1": [(ImportanceRoute, wide), (GuidedRoute, wide), (GridRoute, wide)],
    }
    for route, design in shares.get(WORKER, ()):
        route.of(design).compile()


@pytest.fixture(scope="session")
def shared():
    """The folder of data sets and reference values, which is not part of the repository."""
    if not (SHARED / "data").is_dir():
        reason = f"The shared data are not at {SHARED}. Set LIRT_SHARED to their folder."
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return SHARED


@pytest.fixture(scope="session")
def reference(shared):
    return lambda name: json.loads((shared / "reference" / f"{name}.json").read_text())


@pytest.fixture(scope="session")
def sleep(shared):
    return lb.read_model(ROOT / "models/longitudinal.toml").read(shared / "data/cosdata.csv")


@pytest.fixture(scope="session")
def waves():
    """Two waves simulated from the published sleep estimates, with drop-out."""
    design = lb.new_design(500, published.SLEEP_ITEMS, 4, times=2, dropout=0.15)
    return lb.simulate(lb.LongitudinalGPCM(), design, published.SLEEP_VALUES, seed=1)


@pytest.fixture(scope="session")
def wide_waves(waves):
    """`waves` laid out as the sleep data are."""
    frame = waves.to_frame().rename(columns={"person": "idnr"})
    named = frame.assign(name=frame["item"] + frame.time.astype(str))
    return named.pivot(index="idnr", columns="name", values="score")


@pytest.fixture(scope="session")
def waves_nuts(waves):
    return lb.sample(lb.LongitudinalGPCM(), waves, seed=1)


@pytest.fixture(scope="session")
def waves_mml(waves):
    return lb.mml(lb.LongitudinalGPCM(), waves)


@pytest.fixture(scope="session")
def rated_nuts():
    return lb.sample(GROWTH, rated(), seed=1)
