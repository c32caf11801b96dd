RELEASE := target/release
LIT := /usr/lib/llvm-19/build/utils/lit/lit.py
CORES := $(shell nproc)

.PHONY: all build demo test test-clusters test-faults test-full lint bench clean build-tools test-tools cluster-tools

all: build

build-tools:
	@scripts/install-tools build

test-tools:
	@scripts/install-tools test
	@scripts/install-spark

cluster-tools:
	@scripts/install-tools clusters
	@scripts/install-spark
	@scripts/install-hadoop
	@scripts/install-s3

build: build-tools
	cargo build --release --locked --workspace
	@$(MAKE) --no-print-directory $(RELEASE)/libomr_host.a $(RELEASE)/include/omr.h
	@ln -sf omr-cc $(RELEASE)/omr-c++

$(RELEASE)/libomr_host.a: $(RELEASE)/libomr_runtime.a $(RELEASE)/omr-worker scripts/seal-runtime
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

lint: test-tools
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	scripts/lint-python

bench: build
	python3 benches/run.py

clean:
	cargo clean
