# `make run SOURCES=~/Videos` and `make test` each do all of their set-up.
# PYTHON only installs uv, so any Python 3 will do. uv then finds or downloads the version in .python-version.
PYTHON ?= python3
# Not `?=`: the directory is cleared, so a VENV in the user's environment must not select it.
VENV := .venv
BIN := $(VENV)/bin
UV := .tools/uv/bin/uv
PINS := --constraints constraints.txt --build-constraints constraints.txt
INSTALL = $(UV) pip install --quiet --compile-bytecode --only-binary :all: --no-binary castlist $(PINS)

.PHONY: run demo test test-latest lint lint-python lint-js benchmarks wheel pins

run: $(VENV)/installed
	$(BIN)/castlist run --config config.yaml $(SOURCES)

demo: $(VENV)/installed
	$(BIN)/castlist demo
	@echo 'In this clone, `. $(BIN)/activate` puts castlist on your PATH.'

# Many tests wait on real servers and streams, so more run at once than there may be cores.
test: $(VENV)/installed-dev .tools/otio/installed
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(PYTEST_ARGS)

# The same tests in a new environment that has the latest release of every dependency.
# The OTIO environment is shared with `make test`, so it is installed first, with the pins.
test-latest: .tools/otio/installed
	rm -rf .tools/latest
	$(MAKE) test VENV=.tools/latest PINS=--upgrade

lint: lint-python lint-js

lint-python: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-js: node_modules/installed
	node_modules/.bin/biome check --error-on-warnings
	node_modules/.bin/tsc --build --force

# PySceneDetect is a peer. With its dependencies, it would replace OpenCV.
benchmarks: $(VENV)/installed-dev
	$(INSTALL) --python $(VENV) --no-deps scenedetect-headless
	$(BIN)/python -m benchmarks $(ONLY)

wheel: | $(UV)
	$(UV) build --quiet --wheel --build-constraints constraints.txt

# Pins the latest release of every dependency, for every platform.
pins: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --no-annotate --custom-compile-command 'make pins' \
		--all-extras --group build --group otio --output-file constraints.txt pyproject.toml

# It runs outside the clone, where pyenv does not read .python-version and so needs no 3.14 of its own.
$(UV):
	cd / && $(PYTHON) -m venv --clear "$(CURDIR)/.tools/uv"
	.tools/uv/bin/python -m pip install --quiet --constraint constraints.txt uv

$(VENV)/created: .python-version | $(UV)
	$(UV) venv --quiet --clear $(VENV)
	touch $@

$(VENV)/installed: pyproject.toml constraints.txt $(VENV)/created
	@echo 'Installing into $(VENV), once: about 1 GB.'
	$(INSTALL) --python $(VENV) --editable . pip
	$(BIN)/python -m compileall -q models streamer
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(INSTALL) --python $(VENV) --editable '.[dev]'
	touch $@

# package.json pins both linters, and each of them pins its own binary, so there is no lock file.
node_modules/installed: package.json
	npm install --no-package-lock --engine-strict --ignore-scripts --no-audit --no-fund
	touch $@

# Without a Python that OpenTimelineIO has a wheel for, the tests that use it skip.
.tools/otio/installed: pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --clear --no-project --python '>=3.10,<3.14' $(@D) \
		&& $(INSTALL) --python $(@D) --group otio && touch $@ || echo 'OpenTimelineIO was not installed.'
