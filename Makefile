PYTHON ?= python3
BIN := .venv/bin
# Python compiles the modules that it imports, which are a small part of those installed.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable

.PHONY: demo plain test lint benchmarks

demo: .venv/installed
	$(BIN)/gustfront demo -o demo

plain: .venv/installed
	$(BIN)/python tests/plain_install.py

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/installed-dev
	$(INSTALL) '.[benchmarks]'
	$(BIN)/python -m benchmarks.extrapolation
	$(BIN)/python -m benchmarks.drift
	$(BIN)/python -m benchmarks.drift_speed
	$(BIN)/python -m benchmarks.stfft_speed
	$(BIN)/python -m benchmarks.stgaf_speed
	$(BIN)/python -m benchmarks.dust_speed
	$(BIN)/python -m benchmarks.verification
	$(BIN)/python -m benchmarks.station_tables
	$(BIN)/python -m benchmarks.gauges
	$(BIN)/python -m benchmarks.totals
	$(BIN)/python -m benchmarks.warning_skill
	$(BIN)/python -m benchmarks.warning_speed
	$(BIN)/python -m benchmarks.feed_faults
	$(BIN)/python -m benchmarks.breeze_skill
	$(BIN)/python -m benchmarks.breeze_speed
	$(BIN)/python -m benchmarks.readers
	$(BIN)/python -m benchmarks.radar_readers
	$(BIN)/python -m benchmarks.polar
	$(BIN)/python -m benchmarks.everything

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "gustfront needs Python 3.11 or later; name one with PYTHON=")'
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	@touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) '.[dev]'
	@touch $@
