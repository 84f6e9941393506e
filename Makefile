PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PEERS := .venv-peers/.installed
NODE_PEERS := tests/peers/node_modules/.package-lock.json
LLAMA := .venv-llama/bin/llama-server
HUGO := .venv-hugo/bin/hugo
WEBLATE := .venv-weblate/.installed
NEWEST := .venv-newest/.installed
# From conda-forge, or without micromamba from PATH.
CONDA_PYTHON := $(if $(shell command -v micromamba),.venv-python/bin/python3.13)
CUDA_PLUGIN := .venv-cuda/.installed

.PHONY: install demo test test-one-device test-meshes test-peers test-newest test-notebook lint lock

install: $(INSTALLED)

$(INSTALLED): requirements.txt requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-deps -r requirements.txt -r requirements-dev.txt
	$(BIN)/python -m pip install --quiet --no-deps -e .
	touch $@

$(PEERS): requirements-peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet -r requirements-peers.txt
	touch $@

$(NODE_PEERS): tests/peers/package-lock.json
	npm ci --silent --ignore-scripts --prefix tests/peers

$(LLAMA):
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv-llama --override-channels -c conda-forge 'llama.cpp=*=cpu*'

$(HUGO):
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv-hugo --override-channels -c conda-forge hugo

# Weblate needs a newer Python than we do.
$(WEBLATE): requirements-weblate.txt
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv-weblate --override-channels -c conda-forge python=3.13 pip
	.venv-weblate/bin/python -m pip install --quiet --no-deps -r requirements-weblate.txt
	touch $@

.venv-python/bin/python3.13:
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv-python --override-channels -c conda-forge python=3.13

# pip resolves pyproject.toml, as it does for a user. The constraints only make it choose the same versions each time.
$(NEWEST): requirements-newest.txt pyproject.toml | $(CONDA_PYTHON)
	$(or $(CONDA_PYTHON),python3.13) -m venv .venv-newest
	.venv-newest/bin/python -m pip install --quiet --no-compile --constraint requirements-newest.txt -e '.[dev]'
	touch $@

# XLA's GPU compiler, at jaxlib's version. It stays out of .venv, where JAX would look for a card at every start.
$(CUDA_PLUGIN): $(INSTALLED)
	rm -rf $(@D)
	version=$$($(BIN)/python -c "import jaxlib; print(jaxlib.__version__)") && \
		$(BIN)/python -m pip install --quiet --no-deps --target $(@D) \
		jax-cuda12-pjrt==$$version jax-cuda12-plugin==$$version nvidia-cuda-nvcc-cu12==12.9.86
	touch $@

demo: $(INSTALLED)
	rm -rf runs/demo
	$(BIN)/python preprocess.py --flagfile=flags/demo.flags --output_dir=prepared/demo
	$(BIN)/python train.py --flagfile=flags/demo.flags --data=prepared/demo --output_dir=runs/demo
	@printf '\nSentences that it was not trained on:\n'
	@$(BIN)/gemma-keras translate --model=runs/demo --input=flags/demo.txt --output=runs/demo/demo.txt
	@paste -d '|' flags/demo.txt runs/demo/demo.txt | sed 's/|/  →  /'
	@$(BIN)/python -c "import json; print(); print(json.load(open('runs/demo/scores.json'))['verdict'])"
	@echo 'Report: runs/demo/report.html'

# The two parts run side by side, so that no core waits. The tests start many interpreters, which bytecode speeds up.
test: $(INSTALLED)
	@PYTHONDONTWRITEBYTECODE= $(MAKE) --no-print-directory --keep-going --jobs=2 test-one-device test-meshes

test-one-device: $(INSTALLED)
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

test-meshes: $(INSTALLED)
	JAX_NUM_CPU_DEVICES=8 $(BIN)/pytest -q tests/devices

test-peers: $(if $(filter Linux,$(shell uname)),$(CUDA_PLUGIN))
# Without micromamba, the tests take the llama-server and the hugo on PATH, or skip. So does Weblate's.
test-peers: $(INSTALLED) $(PEERS) $(NODE_PEERS) $(if $(shell command -v micromamba),$(LLAMA) $(HUGO) $(WEBLATE))
	$(BIN)/pytest -q -rs tests/peers

# `make test-newest TESTS=tests` runs all that `make test-one-device` does.
TESTS ?= tests/model tests/inference/test_engine.py tests/commands/test_stored_formats.py
test-newest: $(NEWEST)
	PYTHONDONTWRITEBYTECODE= .venv-newest/bin/pytest -q $(TESTS)

test-notebook: $(NEWEST)
	PYTHONDONTWRITEBYTECODE= .venv-newest/bin/pytest -q tests/colab

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/python tests/plain_code.py
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv. In the first two files, a pin stays unless pyproject.toml rules it out. The third is made anew.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml -o requirements.txt
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --extra dev \
		-c requirements.txt | grep -vxFf requirements.txt > requirements-dev.txt
	uv pip compile --quiet --python-version 3.13 --no-header --no-annotate pyproject.toml --extra dev \
		--upgrade -o requirements-newest.txt
