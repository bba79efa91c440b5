PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
INPUTS := pyproject.toml constraints.txt setup.py $(wildcard src/keepwarm/_*/*.c src/keepwarm/_observe/recorder/*)

# Where .ci/run installs redis-server and minio.
export PATH := $(PATH):$(CURDIR)/.envs/servers/bin

# Start-up time is the product, and it doubles without bytecode files.
unexport PYTHONDONTWRITEBYTECODE

# The cheap tests of each layer, and the manual's examples, which run each back end cold and warm.
QUICK := test_config.py test_docs.py cli/test_reading.py codecs engine formats store/test_local.py \
	fingerprint/test_arrays.py fingerprint/test_code.py memo/test_callables.py memo/test_identity.py \
	memo/test_options.py memo/test_state.py native/test_dispatch.py observe/test_clock.py \
	observe/test_files.py remote/test_signing.py sql/test_constants.py syntax/test_source.py

.PHONY: demo quick test lint docs bench

demo: $(VENV)/.demo
	$(BIN)/python examples/demo.py

quick: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(MAKE) test TESTS="$(addprefix tests/,$(QUICK))"

test: $(VENV)/.test
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=8 --dist=worksteal $(TESTS)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	rm -rf build/pages
	mkdir -p build/pages
	cp -R *.md docs examples build/pages
	PATH="$(abspath $(BIN)):$$PATH" zensical build --clean --strict
	@echo "To read it, run: $(BIN)/python -m http.server --bind 127.0.0.1 --directory build/site"

bench: $(VENV)/.test $(VENV)/.bench $(VENV)/.bench-packages
	for script in $(filter-out %/timing.py %/chart.py %_workloads.py,$(wildcard benchmarks/*.py)); do \
		$(BIN)/python $$script || exit; \
	done
	$(BIN)/python benchmarks/chart.py

$(VENV)/.pip:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --upgrade pip
	touch $@

$(VENV)/.demo: $(VENV)/.pip $(INPUTS)
	$(INSTALL) --editable ".[numba]"
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)/.test: $(VENV)/.pip $(INPUTS)
	$(INSTALL) --editable ".[all]" --group test
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)/.lint $(VENV)/.docs $(VENV)/.bench $(VENV)/.bench-packages: $(VENV)/.%: $(VENV)/.pip $(INPUTS)
	$(INSTALL) --group $*
	touch $@
