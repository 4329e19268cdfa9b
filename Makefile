PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-tools lint docs bench

demo: .venv/local
	test -f demo/tuner.yaml || $(BIN)/tuner init demo --example support
	$(BIN)/tuner -C demo start
	@echo; echo "To use tuner there:  . $(BIN)/activate && cd demo"

# Tests often wait for the disk or a child process, so three workers are needed to keep two cores busy.
test: .venv/dev test-tools
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q -n 3 --dist worksteal --durations 5

test-tools: | $(BIN)/python
	bash .ci/test-tools

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs
	$(BIN)/mkdocs build --strict

bench: .venv/local
	$(BIN)/python -m benchmarks.peers $(BENCH)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "tuner needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/local: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[local]'
	@touch $@

.venv/docs: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --no-compile --editable '.[docs]'
	@touch $@

# The tests import a small part of what is installed, and compile it as they do.
.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --no-compile --editable '.[cluster,docs,local,mcp,openenv,parquet,dev]'
	@touch $@ .venv/local .venv/docs
