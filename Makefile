# Each target sets up what it needs in $(VENV). Only Python 3.11-3.13 and make are required.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The release of PyTorch that development uses. The extra `torch` allows others.
TORCH ?= torch==2.13.0

.PHONY: demo test test-benchmarks lint tutorials docs

demo: $(VENV)/.base
	$(BIN)/python -m qiskit_wsbd.demo

test: $(VENV)/.test
	$(BIN)/python -m pytest -n auto

test-benchmarks: $(VENV)/.benchmark
	$(BIN)/python -m pytest -n auto benchmarks/tests

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Reruns the notebooks. SAVE=--inplace stores their new outputs. The benchmark extra has the chemistry packages.
tutorials: $(VENV)/.benchmark
	ls tutorials/*.ipynb | PATH="$(abspath $(BIN)):$$PATH" xargs -P 2 -n 1 jupyter execute --timeout=180 $(SAVE)

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.torch: | $(BIN)/python
	$(BIN)/python -m pip install --quiet "$(TORCH)"
	touch $@

$(VENV)/.benchmark: $(VENV)/.test
	$(BIN)/python -m pip install --quiet --editable ".[benchmark]"
	touch $@

$(VENV)/.test $(VENV)/.dev: $(VENV)/.%: pyproject.toml $(VENV)/.torch
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
