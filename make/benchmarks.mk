# make bench [WORKLOADS=...]       times this library beside the original, PyTorch and ONNX Runtime
# make bench PEERS=                leaves out the last two, which are a download of several gigabytes
# make bench CHART=docs/speed.svg  draws the networks' speed-ups too
# make bench-breadth [CASES=...]   times many operators and the model zoo, and lists what is slower
# make bench-models [CASES=...]    times models from GluonCV and GluonTS, on Python 3.11
# make bench-sharing               times one thread, more threads than cores, and several processes at once
# make bench-sparse                shows that sparse work costs what is stored
# make bench-quantized             times int8 beside float32 and the original, and measures its accuracy

PEERS ?= build/peers

.PHONY: bench bench-breadth bench-models bench-sharing bench-sparse bench-quantized

bench: $(ENVIRONMENT) $(addsuffix /installed,$(PEERS)) build
	cargo build --release --locked --package mxrs-cpu --example limits
	$(BIN)/python benchmarks/speed.py "$(LIBRARY)" --limits "$(TARGET_FOLDER)/release/examples/limits" \
	  $(if $(PEERS),--peers $(PEERS)/bin/python) $(if $(CHART),--chart "$(CHART)") $(WORKLOADS)

build/peers/installed: requirements-peers.txt | $(ENVIRONMENT)
	$(BIN)/python -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

bench-breadth: $(ENVIRONMENT) build
	$(BIN)/python benchmarks/breadth.py "$(LIBRARY)" $(CASES)

bench-models: build/models/installed build
	build/models/bin/python benchmarks/breadth.py "$(LIBRARY)" --cases benchmarks/published_cases.py --all $(CASES)

bench-sharing: $(ENVIRONMENT) build
	$(BIN)/python benchmarks/sharing.py "$(LIBRARY)" $(WORKLOADS)

bench-sparse: $(ENVIRONMENT) build
	MXNET_LIBRARY_PATH="$(LIBRARY)" $(BIN)/python benchmarks/sparse_scaling.py

bench-quantized: $(ENVIRONMENT) build
	PYTHONPATH=examples $(BIN)/python benchmarks/quantized.py "$(LIBRARY)"
