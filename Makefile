RELEASE := target/release
LIT := /usr/lib/llvm-19/build/utils/lit/lit.py
CORES := $(shell nproc)

.PHONY: all build demo test test-clusters test-faults test-full lint gpu-kit bench clean build-tools test-tools cluster-tools bench-tools

all: build

build-tools:
	@scripts/install-tools build

test-tools:
	@scripts/install-tools test
	@scripts/install-spark
	@scripts/install-cuda-tools

cluster-tools:
	@scripts/install-tools clusters
	@scripts/install-spark
	@scripts/install-hadoop
	@scripts/install-s3

bench-tools: cluster-tools
	@scripts/install-bench-tools

build: build-tools
	cargo build --release --locked --workspace
	@scripts/build-aarch64-worker $(RELEASE)/omr-worker.aarch64
	@$(MAKE) --no-print-directory $(RELEASE)/libomr_host.a $(RELEASE)/include/omr.h
	@ln -sf omr-cc $(RELEASE)/omr-c++

$(RELEASE)/libomr_host.a: $(RELEASE)/libomr_runtime.a $(RELEASE)/omr-worker $(RELEASE)/omr-worker.aarch64 scripts/seal-runtime
	scripts/seal-runtime $(RELEASE)

$(RELEASE)/include/omr.h: include/omr.h
	install -D -m 644 $< $@

demo: build
	@scripts/demo

test: test-tools build
	cargo test --release --locked --workspace
	python3 $(LIT) --verbose --succinct --workers $(CORES) lit-tests
	python3 lit-tests/generated/run.py --count 36 --jobs $(CORES)

test-clusters: cluster-tools build
	cluster-tests/run.py test
	cluster-tests/run.py faults --count 6

test-faults: cluster-tools build
	cluster-tests/run.py faults --first 1000 --count 200

test-full: test test-faults
	cluster-tests/run.py test --full
	python3 $(LIT) --verbose --succinct --workers 1 --param full=1 --filter large/ lit-tests
	python3 lit-tests/generated/run.py --first 1000 --count 2000 --jobs $(CORES)

lint: test-tools build
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --target aarch64-unknown-linux-gnu -p omr-task -- -D warnings
	scripts/lint-python

gpu-kit: build
	@scripts/install-cuda-tools
	scripts/pack-gpu-kit target/gpu-kit

bench: bench-tools build
	benches/run.py

clean:
	cargo clean
