PYTHON ?= python3
BIN := .venv/bin
# The pins were tested on Python 3.11. Later Pythons take the newest releases.
PINS = $(shell $(PYTHON) -c "import sys; print('-c constraints.txt' * (sys.version_info < (3, 12)))")
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check $(PINS)

.PHONY: demo test lint benchmark-tools

demo: .venv/installed
	$(BIN)/handrail demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark-tools: .venv/installed
	$(INSTALL) -e ".[benchmarks]"

$(BIN)/python:
	@$(PYTHON) -c "import sys; sys.version_info < (3, 11) and sys.exit('handrail needs Python 3.11 or later. Name one: make PYTHON=python3.11')"
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e ".[dev]"
	@touch $@ .venv/installed
