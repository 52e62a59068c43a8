# make demo [IMAGE=photo.jpg]   trains a network, classifies a photo, and times it beside the original
# make test                     runs the linters and the Rust, C and Python tests
# make test-models              compares models from GluonCV and GluonTS with the original, on Python 3.11
# make test-long                adds the slow Python tests, overflow checks in the kernels, and tests of many gigabytes
#
# The files in make/ add more.
# They need Rust, a C and a C++ compiler, and Python 3.9 to 3.13. PYTHON=/path/to/python chooses one.

TARGET_FOLDER := $(abspath $(or $(CARGO_TARGET_DIR),target))
LIBRARY := $(TARGET_FOLDER)/release/libmxnet.so
VENV := $(CURDIR)/.venv
BIN := .venv/bin
WHEEL_TOOLS := $(CURDIR)/build/wheel-tools
ENVIRONMENT := .venv/installed
# For the shell to expand: the folder may not exist when make starts.
WHEEL = $$(echo "$(VENV)"/lib/python3*/site-packages/mxnet)
PYTHON_TESTS = CUDA_VISIBLE_DEVICES= MXNET_LIBRARY_PATH="$(LIBRARY)" $(BIN)/pytest -q --numprocesses auto \
  --maxprocesses 4 --dist worksteal

.PHONY: build demo test test-long test-models lint test-rust test-abi test-python

build:
	cargo build --release --locked

demo: $(ENVIRONMENT) build
	@MXNET_LIBRARY_PATH="$(LIBRARY)" $(BIN)/python examples/demo.py $(if $(IMAGE),-- "$$IMAGE")

test: lint test-rust test-abi test-python

lint: $(ENVIRONMENT)
	cargo fmt --all --check
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	cargo clippy --workspace --all-targets --locked -- -D warnings

# The debug profile checks for overflow, but these crates take minutes to build and run in it. `test-long` does that.
TESTED_IN_RELEASE := mxrs mxrs-cpu mxrs-factor mxrs-ops-linalg

test-rust: build
	cargo test --workspace --lib --tests --locked $(addprefix --exclude ,$(TESTED_IN_RELEASE))
	cargo test --release --lib --tests --locked $(addprefix --package ,$(TESTED_IN_RELEASE))

test-long: $(ENVIRONMENT) build
	cargo test --workspace --locked
	cargo test --workspace --release --locked -- --ignored --test-threads=1
	$(PYTHON_TESTS) -m slow --ignore-glob '*/test_distributed*'

test-models: build/models/installed build
	MXNET_LIBRARY_PATH="$(LIBRARY)" build/models/bin/python -m pytest -q bindings/python/tests/published_models.py

build/models/installed: requirements-models.txt
	$(or $(PYTHON),python3.11) -m venv --clear build/models
	build/models/bin/pip install --quiet --disable-pip-version-check --no-deps --requirement $<
	@touch $@

test-abi: $(ENVIRONMENT) build
	cargo run --package mxrs-headers --locked -- --check
	$(BIN)/python tools/coverage_page.py --check
	$(BIN)/python tools/check_abi.py "$(LIBRARY)" "$(WHEEL)"
	$(MAKE) --jobs 2 -C ctests LIBRARY="$(LIBRARY)" WHEEL="$(WHEEL)"

test-python: $(ENVIRONMENT) build
	$(PYTHON_TESTS) -m "not slow"

include $(wildcard make/*.mk)

# Up to Python 3.11 the frontend runs unmended, on NumPy 1.23.5. Later Pythons have no such NumPy, so they get the
# package's hook. The list of requirements is complete, and overrides the frontend's pin.
$(ENVIRONMENT): requirements.txt
	@for python in $(or $(PYTHON),python3.11 python3.10 python3.9 python3.12 python3.13 python3); do \
	  if $$python -c 'import sys; sys.exit(not (3, 9) <= sys.version_info < (3, 14))' 2>/dev/null; then \
	    echo "Setting up .venv with $$($$python --version)"; \
	    exec $$python -m venv --clear .venv; \
	  fi; \
	done; \
	echo "error: this needs Python 3.9 to 3.13. Install one, or set PYTHON to its path." >&2; \
	exit 1
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --requirement requirements.txt
	@if $(BIN)/python -c 'import sys; sys.exit(sys.version_info < (3, 12))'; then \
	  { echo "$(CURDIR)/bindings/python"; cat bindings/python/mxrs.pth; } > "$(WHEEL)/../mxrs.pth"; \
	fi
	@touch $@
