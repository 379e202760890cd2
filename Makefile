PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt
# The tests start many Python processes, and without bytecode each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint upgrade bench bench-short

demo: .venv/ready
	@$(BIN)/superagent demo

test: .venv/ready-dev
	$(BIN)/pytest -q -n 3 --dist worksteal

quick: .venv/ready-dev
	$(BIN)/pytest -q -n 2 --dist worksteal -k "not postgres" tests/test_design.py tests/config tests/messaging tests/agents/test_router.py

lint: .venv/ready-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

upgrade: | $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt

bench: .venv/ready-dev
	$(BIN)/python -m benchmarks

bench-short: .venv/ready-dev
	$(BIN)/python -m benchmarks --short

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/ready: pyproject.toml constraints.txt | $(BIN)/uv
	@$(INSTALL) --editable .
	@touch $@

.venv/ready-dev: pyproject.toml constraints.txt | $(BIN)/uv
	@$(INSTALL) --compile-bytecode --editable '.[dev]'
	@touch $@
