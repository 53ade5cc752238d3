PYTHON ?= python3
TORCH_INDEX ?=
SLURM_VERSIONS ?= 22.05 24.11 26.05
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist worksteal

.PHONY: install demo test slow-tests gpu faults lint wheel benchmarks

install: .venv/core

# torch goes in first and alone: its pinned version then satisfies everything that asks for it.
.venv/core: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX)) torch
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/dev: .venv/core
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,datasets,deepspeed,mteb,native]"
	touch $@

demo: .venv/core
	$(BIN)/sentlm run demo
	$(BIN)/sentlm report demo

test: .venv/dev
	$(PYTEST) -m "not slow and not slow_fault"

slow-tests: .venv/dev
	$(PYTEST) -m "slow and not slow_fault"

gpu: .venv/dev
	$(BIN)/pytest -m gpu tests/gpu tests/encoders/test_gpu.py
	$(BIN)/python -m benchmarks gpu embedding_gpu

faults: .venv/dev
	slurm/test-cluster.sh install $(SLURM_VERSIONS)
	for version in $(SLURM_VERSIONS); do .ci/with-slurm $$version $(PYTEST) -m slurm || exit 1; done

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/dev
	$(BIN)/python -m build --wheel

benchmarks: .venv/dev
	$(BIN)/python -m benchmarks
