PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
INPUTS := pyproject.toml constraints.txt setup.py $(wildcard src/keepwarm/_*/*.c src/keepwarm/_observe/recorder/*)

# Where .ci/run installs redis-server and minio.
export PATH := $(PATH):$(CURDIR)/.envs/servers/bin

# Start-up time is the product, and it doubles without bytecode files.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs bench

demo: $(VENV)/.demo
	$(BIN)/python examples/demo.py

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

bench: $(VENV)/.test $(VENV)/.bench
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

$(VENV)/.lint $(VENV)/.docs $(VENV)/.bench: $(VENV)/.%: $(VENV)/.pip $(INPUTS)
	$(INSTALL) --group $*
	touch $@
