# make bench-breadth [CASES=...]   times common operators and the model zoo, and lists what is slower
# make bench-sparse                shows that sparse work costs what is stored

.PHONY: bench-breadth bench-sparse

bench-breadth: $(ENVIRONMENT) build
	$(BIN)/python benchmarks/breadth.py "$(LIBRARY)" $(CASES)

bench-sparse: $(ENVIRONMENT) build
	MXNET_LIBRARY_PATH="$(LIBRARY)" $(BIN)/python benchmarks/sparse_scaling.py
