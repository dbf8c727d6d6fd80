PYTHON ?= python3
BIN := .venv/bin
# Each worker takes neighbouring tests, which share fixtures and compiled code, and has one core.
# -ra also lists what was skipped, such as the pages' tests where there is no Chromium.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -ra -n 2 --dist worksteal

.PHONY: demo serve test test-slow test-lowest lint docs benchmark upgrade

demo: .venv/has-core
	$(BIN)/demur demo

serve: .venv/has-serve
	$(BIN)/demur demo --serve

test: .venv/has-dev
	$(PYTEST) -m "not slow"

test-slow: .venv/has-dev
	$(PYTEST) -m slow

# The file tests and the demo, with each dependency at the lowest version that pyproject.toml declares.
test-lowest: .venv/has-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct --editable ".[xlsx]"
	$(BIN)/uv pip install --quiet --python .venv/lowest hypothesis pytest
	.venv/lowest/bin/pytest -q tests/io
	cd .venv/lowest && bin/demur demo >/dev/null

lint: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# It also checks the manual's links and the public docstrings, and needs no network for either.
docs: .venv/has-dev
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . build/manual
	@echo "The manual is at build/manual/docs/index.html"

benchmark: .venv/has-benchmark
	$(BIN)/python -m benchmarks.streams $(STREAMS)

# The checks run on pinned versions, so that a commit's result does not depend on the day.
upgrade: .venv/has-dev
	$(BIN)/uv pip compile --quiet --upgrade --universal --no-annotate --custom-compile-command "make upgrade" \
		--extra docs --extra lint --extra test pyproject.toml --output-file constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# uv installs the many packages that the checks need in a fraction of pip's time.
.venv/has-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet "uv>=0.8"
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt \
		--editable ".[docs,lint,test]"
	touch $@

.venv/has-core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: .venv/has-core
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
