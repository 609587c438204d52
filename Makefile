PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: setup demo docs test test-slow lint bounds bench studies peers install-check lowest

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e '.[dev]'
	touch $@

demo: setup
	$(BIN)/lirt-bayes demo --out out/demo

docs: setup
	$(BIN)/python docs/run.py

test: setup
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

test-slow: setup
	$(BIN)/pytest -n 2 -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# In caches of its own, because numba does not tell checked code from unchecked.
bounds: setup
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/bounds PYTENSOR_FLAGS=base_compiledir=build/bounds \
		$(BIN)/pytest -n 2 --dist loadfile tests/test_routes.py tests/test_wider_routes.py tests/test_likelihood.py

# An environment of its own, with every direct dependency at its lower bound.
lowest: setup
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/lowest
	$(BIN)/uv pip install --quiet --python build/lowest --resolution lowest-direct '.[jax,dask]'
	$(BIN)/uv pip install --quiet --python build/lowest -c constraints.txt hypothesis playwright pytest pytest-xdist
	build/lowest/bin/pytest -n 2 --dist loadfile

# The targets below take up to an hour each, and need the shared data.
bench: setup
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/functions.py
	$(BIN)/python benchmarks/routes.py
	$(BIN)/python benchmarks/release.py
	$(BIN)/python benchmarks/real_studies.py
	$(BIN)/python benchmarks/random_effects.py paper_2 epi screen
	$(BIN)/python benchmarks/wider.py lcmm mirt waves
	$(BIN)/python benchmarks/raters.py speed

studies: setup
	$(BIN)/python benchmarks/convergence.py
	$(BIN)/python benchmarks/error_rates.py
	$(BIN)/python benchmarks/defaults.py
	$(BIN)/python benchmarks/calibration.py
	$(BIN)/python benchmarks/paper2.py
	$(BIN)/python benchmarks/random_effects.py clusters tasks
	$(BIN)/python benchmarks/wider.py sparse
	$(BIN)/python benchmarks/raters.py faults real

peers: setup
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python benchmarks/random_effects.py mixed
	$(BIN)/python benchmarks/wider.py brms
	$(BIN)/python benchmarks/raters.py maxima

install-check: setup
	$(BIN)/python benchmarks/install_check.py $(PYTHONS)
