PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo serve test test-lowest lint benchmark

demo: .venv/has-core
	$(BIN)/demur demo

serve: .venv/has-serve
	$(BIN)/demur demo --serve

# -rs lists what was skipped, such as the pages' tests where there is no Chromium.
test: .venv/has-test
	$(BIN)/pytest -q -n 2 -rs

# The file tests and the demo, with each dependency at the lowest version that pyproject.toml declares.
test-lowest: .venv/has-test
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct --editable ".[xlsx]"
	$(BIN)/uv pip install --quiet --python .venv/lowest hypothesis pytest
	.venv/lowest/bin/pytest -q tests/io
	cd .venv/lowest && bin/demur demo >/dev/null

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
