PYTHON ?= python3
BIN := .venv/bin
# The pins were tested on Python 3.11. Later Pythons take the newest releases.
PINS = $(shell $(PYTHON) -c "import sys; print('-c constraints.txt' * (sys.version_info < (3, 12)))")
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile $(PINS)

# pip compiles nothing, so Python must be free to keep the bytecode of what it does import.
unexport PYTHONDONTWRITEBYTECODE

NEWEST_PYTHON ?= PYENV_VERSION=3.13 python3.13
# What touches JAX's insides or the file format, since those are what a newer release may break.
QUICK_TESTS = tests/deep/test_deep.py tests/networks/test_own_networks.py tests/training/test_scale.py tests/storage/test_released_files.py \
	-k "kfac or with_nnx or with_equinox or released or large_table or over_blocks or second_predict"
# What leans most on pandas, Arrow, openpyxl, Typer, Optax and BlackJAX.
LOWEST_TESTS = tests/tables/test_sources.py tests/tables/test_file_types.py tests/cli/test_cli.py tests/plots/test_plots.py \
	tests/cli/test_processes.py -m "not slow" -k "not (published or blocks_of_rows)"
EXTRAS_TESTS = tests/fitted/test_export.py tests/methods/test_cluster.py tests/diagnostics tests/server/test_server.py \
	-k "(saved_model and v3) or other_rules or standard or cluster or arviz or request"
LOWEST_PINS = import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
	extras = [each for name in ('arviz', 'cluster', 'onnx', 'serve') for each in project['optional-dependencies'][name]]; \
	print(*(each.replace('>=', '==') for each in project['dependencies'] + extras))

.PHONY: demo test test-slow test-newest test-lowest lint torch benchmark-tools

demo: .venv/installed
	$(BIN)/handrail demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not slow"

test-slow: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal -m slow

test-newest: .venv-newest/installed
	.venv-newest/bin/pytest -q -n 2 --dist worksteal -p no:cacheprovider $(QUICK_TESTS)

test-lowest: .venv-lowest/installed
	.venv-lowest/bin/pytest -q -n 2 --dist worksteal -p no:cacheprovider \
		-W ignore::DeprecationWarning $(LOWEST_TESTS)
	.venv-lowest/bin/pytest -q -n 2 --dist worksteal -p no:cacheprovider \
		-W ignore::DeprecationWarning $(EXTRAS_TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

torch: .venv/installed
	$(INSTALL) torch

benchmark-tools: .venv/installed
	$(INSTALL) -e ".[benchmarks]"

.venv-newest/installed: pyproject.toml
	$(NEWEST_PYTHON) -m venv .venv-newest
	.venv-newest/bin/pip install --quiet --disable-pip-version-check --no-compile --upgrade \
		-e . equinox flax hypothesis pytest pytest-xdist
	@touch $@

.venv-lowest/installed: pyproject.toml
	$(PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/pip install --quiet --disable-pip-version-check --no-compile \
		$$($(PYTHON) -c "$(LOWEST_PINS)") -e . hypothesis polars pytest pytest-xdist
	@touch $@

# laplace-torch asks for torchvision and torchaudio, which it does not use here.
.venv-laplace-torch:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet torch==2.13.0 "numpy<2" scipy einops einconv opt_einsum torchmetrics tqdm unfoldNd
	$@/bin/pip install --quiet --no-deps laplace-torch==0.2.2.2 curvlinops-for-pytorch==2.0.1 \
		backpack-for-pytorch==1.7.1 asdfghjkl==0.1a4

$(BIN)/python:
	@$(PYTHON) -c "import sys; sys.version_info < (3, 11) and sys.exit('handrail needs Python 3.11 or later. Name one: make PYTHON=python3.11')"
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e ".[serve]"
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e ".[dev]"
	@touch $@ .venv/installed
