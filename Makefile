PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark

demo: .venv/has-core
	$(BIN)/demur demo

test: .venv/has-test
	$(BIN)/pytest -q -n 2

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/has-benchmark
	$(BIN)/python -m benchmarks.streams $(STREAMS)

.venv/has-core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: .venv/has-core
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
