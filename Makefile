PREFIX ?= /usr/local
CORES := $(shell nproc)
# The tests look there.
export CARGO_TARGET_DIR := target
# Where `scripts/install-toolchain` may put clang, and where `scripts/install-rust` puts cargo.
TOOLCHAIN := $(or $(XDG_DATA_HOME),$(HOME)/.local/share)/omr/toolchain
export PATH := $(TOOLCHAIN)/bin:$(PATH):$(or $(CARGO_HOME),$(HOME)/.cargo)/bin

FIRST_LLVM = $(firstword $(shell scripts/llvm-versions))
SECOND_LLVM = $(lastword $(shell scripts/llvm-versions))
WORKSPACE = --locked --workspace --no-default-features --features omr-pass/llvm$(FIRST_LLVM)
LIT := python3 /usr/lib/llvm-19/build/utils/lit/lit.py --verbose --succinct

.PHONY: all build quick check install dist demo test test-assertions test-clusters test-faults test-cargo-install test-fresh test-without-root test-full lint gpu-kit bench \
	clean build-tools test-tools cluster-tools bench-tools

all: build

build-tools:
	@scripts/install-toolchain "$(TOOLCHAIN)"
	@scripts/install-rust

test-tools:
	@scripts/install-tools test
	@scripts/second-clang $(SECOND_LLVM)
	@scripts/install-spark
	@scripts/install-cuda-tools
	@scripts/install-conda target/glibc-2.28 sysroot_linux-64=2.28 libgcc libstdcxx

cluster-tools:
	@scripts/install-tools clusters
	@scripts/install-spark
	@scripts/install-hadoop
	@scripts/install-conda target/s3 minio-server
	@scripts/install-conda target/openmpi-5 openmpi=5
	@scripts/install-conda target/mpich mpich=4

bench-tools: cluster-tools
	@scripts/install-bench-tools

build: build-tools
	scripts/build all

# For the inner loop. `make check ONLY=REGEX` chooses the lit tests.
quick: build-tools
	scripts/build quick

check: quick
	cargo test --quiet $(WORKSPACE) --lib --bins
	$(LIT) --workers $(CORES) --param bin=target/debug --filter '$(or $(ONLY),runtime/(same_bits|workers|conflict)\.c)' lit-tests

# Root seldom has Rust, so `sudo make install` takes what `make` has built.
install: $(if $(SUDO_USER),,build)
	packaging/install "$(DESTDIR)$(if $(filter ~%,$(firstword $(PREFIX))),$(HOME)$(PREFIX:~%=%),$(PREFIX))"

dist: build
	packaging/pack-archive target/dist
	packaging/pack-conda.py target/dist/conda
	@# A .deb names the Debian packages that it was built with.
	[ -d "$(TOOLCHAIN)" ] || ! command -v dpkg >/dev/null || { scripts/install-tools dist && packaging/pack-deb target/dist; }

demo: build
	@scripts/demo

test: test-tools build
	cargo test $(WORKSPACE)
	$(LIT) --workers $(CORES) lit-tests
	$(LIT) --workers $(CORES) --param clang=target/clang-$(SECOND_LLVM)/bin/clang --filter-out 'clusters/|install/|commands/|residence/' lit-tests
	python3 lit-tests/generated/run.py --count 72 --jobs $(CORES)

test-clusters: cluster-tools build
	cluster-tests/run.py test
	cluster-tests/run.py faults --count 3

test-faults: cluster-tools build
	cluster-tests/run.py faults --first 1000 --count 200

test-cargo-install: test-tools build
	cargo fetch --locked
	$(LIT) --param full=1 --filter install/cargo lit-tests

test-fresh: dist
	@scripts/install-tools fresh
	packaging/try-on-fresh-debian target/fresh

test-without-root:
	@scripts/install-tools fresh
	packaging/try-without-root target/fresh

# The runtime's `debug_assert`s, under real programs.
test-assertions: test-tools quick
	$(LIT) --workers $(CORES) --param bin=target/debug --filter ' (programs|applications|fallbacks|residence)/' lit-tests

test-full: test test-assertions test-faults test-cargo-install
	@scripts/install-spark 3.5.3 target/spark-3
	cluster-tests/run.py test --full
	cluster-tests/run.py test --steps
	$(LIT) --workers $(CORES) --param resident=always --filter ' (programs|applications|fallbacks)/' lit-tests
	$(LIT) --workers 1 --param full=1 --filter 'large/|residence/many' lit-tests
	python3 lit-tests/generated/run.py --first 1000 --count 5000 --jobs $(CORES)

lint: test-tools build
	cargo fmt --all --check
	cargo clippy $(WORKSPACE) --all-targets -- -D warnings
	cargo clippy --locked --target aarch64-unknown-linux-gnu -p omr-task -- -D warnings
	scripts/check-imports.py
	scripts/lint-python

gpu-kit: build
	@scripts/install-cuda-tools
	scripts/pack-gpu-kit target/gpu-kit

bench: bench-tools build
	benches/run.py

clean:
	cargo clean
