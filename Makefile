PYTHON ?= python3
INSTALLED_INDEX := $(shell cat .venv/torch-index 2>/dev/null)
TORCH_INDEX ?= $(INSTALLED_INDEX)
SLURM_VERSIONS ?= 22.05 24.11 26.05
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist worksteal

.PHONY: install demo test slow-tests gpu gpu-rehearsal faults lint wheel benchmarks remove-torch

install: .venv/core

# torch goes in first and alone: its pinned version then satisfies everything that asks for it.
.venv/core: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX)) torch
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	echo '$(TORCH_INDEX)' >.venv/torch-index
	touch $@

# Every build satisfies the pinned version, so pip installs one from another index only once the old one is gone.
ifneq ($(TORCH_INDEX),$(INSTALLED_INDEX))
.venv/core: remove-torch
endif

remove-torch:
	rm -f .venv/core .venv/torch-index
	test ! -x $(BIN)/pip || $(BIN)/pip uninstall --quiet --yes torch \
		$$($(BIN)/pip list --format=freeze | grep -E '^(triton|nvidia-|cuda-)' | cut -d= -f1)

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

# Time on a GPU is hard to get, so the benchmarks run even after a test has failed.
gpu: .venv/dev
	$(BIN)/pytest -m gpu tests/gpu; tests=$$?; $(BIN)/python -m benchmarks gpu embedding_gpu && exit $$tests

gpu-rehearsal: .venv/dev
	$(BIN)/pytest -m "not gpu" tests/gpu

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
