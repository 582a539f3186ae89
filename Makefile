# make run    set up, print a short speed table, and train a classifier into runs/ (DATA=file for a RadioML file)
# make test   set up, then run lint, types and tests

PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
TRITONS := .venv/tritons

# The file's name reaches the shell as a variable, never as text, so that any name works.
override DATA := $(value DATA)
export DATA

.PHONY: run test lint
.DELETE_ON_ERROR:

run: .venv/package.stamp
	$(BIN)/python -m benchmarks --short --budget 0.5
	mkdir -p runs
	$(BIN)/python -m complextorch_fast train --out "$$(mktemp -d runs/$$(date +%F-%H%M)-XXXXXX)" \
		$(if $(DATA),--data="$$DATA",--epochs 16)

test: lint .venv/package.stamp .venv/tritons.stamp
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses logical --maxprocesses 8 --dist worksteal

lint: .venv/test.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

.venv/run.stamp: requirements/run.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --requirement $<
	touch $@

.venv/test.stamp: requirements/test.txt .venv/run.stamp
	$(PIP) --requirement $<
	touch $@

.venv/package.stamp: pyproject.toml setup.py CMakeLists.txt $(shell find csrc -type f) .venv/run.stamp
	$(PIP) --editable '.[modulation]'
	touch $@

# Kernels are compiled on both releases. The .pth file lends the current one to a torch that brings none.
.venv/tritons.stamp: .venv/run.stamp
	rm -rf $(TRITONS)
	$(PIP) --no-deps --target $(TRITONS)/oldest triton==3.6.0
	$(PIP) --no-deps --target $(TRITONS)/current triton
	echo ../../../tritons/current > "$$(echo .venv/lib/python*/site-packages)/triton.pth"
	touch $@
