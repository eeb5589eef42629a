PYTHON ?= python3
BIN := .venv/bin
unexport PYTHONDONTWRITEBYTECODE  # or every command compiles Trimtab anew

.PHONY: setup demo test test-long test-engine lint format docs bench faults fuzz setup-fuzz

setup: .venv/.synced

.venv/.synced: pyproject.toml uv.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Trimtab needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet uv; }
	$(BIN)/uv sync --quiet --locked --compile-bytecode --python $(BIN)/python
	@touch $@

demo: setup
	$(BIN)/trimtab demo

test: lint
	$(BIN)/pytest -n 4 --dist worksteal -m "not long and not engine"

test-long: setup
	$(BIN)/pytest -n 4 --dist worksteal -m long

test-engine: setup
	$(BIN)/pytest -m engine --durations 10 tests/engine

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: setup
	$(BIN)/python -m tools.reference
	$(BIN)/python -m tools.chart

bench: setup
	$(BIN)/uv sync --quiet --locked --compile-bytecode --inexact --group bench --python $(BIN)/python
	$(BIN)/python -m benchmarks

.PHONY: image test-image test-oldest

image: setup
	$(BIN)/python -m tools.image dist/trimtab.tar

test-image: image
	TRIMTAB_TEST_IMAGE=dist/trimtab.tar $(BIN)/pytest -n 2 --dist worksteal -m real_node tests/chart tests/environments/test_job_sources.py

test-oldest: setup
	TRIMTAB_KUBERNETES=1.30.3 $(BIN)/pytest -n 4 --dist worksteal @tests/main_scenarios.txt

faults: setup-fuzz
	$(MAKE) --jobs 2 --keep-going --output-sync faults-parameters faults-soak faults-sweep faults-edits fuzz

faults-%: setup
	$(BIN)/python -m tests.faults $*

fuzz: setup-fuzz
	$(BIN)/python -m tests.fuzz

setup-fuzz: setup
	$(BIN)/uv sync --quiet --locked --compile-bytecode --inexact --group faults --python $(BIN)/python
