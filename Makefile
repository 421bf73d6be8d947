# Each target installs the system packages that it needs and the host lacks.
.NOTPARALLEL:
.PHONY: run deb lint test test-full test-rust test-loom test-numa test-memory test-valgrind test-clients test-deploy
.PHONY: test-install test-service test-topologies soak fuzz bench-pool bench-numa bench-server
.PHONY: packages-build packages-run packages-test packages-full
# Where scripts/packages unpacks the programs whose packages would start a service.
export PATH := $(PATH):$(CURDIR)/target/tools/usr/bin:$(CURDIR)/target/tools/usr/sbin

# Builds the server and serves a demo table. ARGS adds flags.
run: packages-run
	cargo run --release --locked -- serve --demo $(ARGS)

# The suites that CI runs.
test: test-rust test-loom test-numa

test-rust: packages-test
	cargo test --locked

# Those, and the slow suites.
test-full: packages-full test test-memory test-valgrind test-deploy test-install test-service soak test-clients

# Checks the pool's queues, task states, sleep protocol and shutdown in every interleaving.
test-loom: packages-build
	RUSTFLAGS="--cfg numapool_loom" cargo test --locked --no-default-features --target-dir target/loom --lib models

# Runs the pool's stress test under valgrind, with no task's memory reused.
test-valgrind: packages-full
	RUSTFLAGS="--cfg numapool_no_recycling" cargo test --locked --no-default-features --target-dir target/valgrind \
	  --config 'target."cfg(all())".runner = "valgrind -q --error-exitcode=1 --fair-sched=yes --leak-check=full --show-leak-kinds=definite,indirect --errors-for-leak-kinds=definite,indirect"' \
	  --test pool -- stress every_mix outlive

# The pool beside its peers, and the imbalance rule on synthetic nodes. ARGS picks workloads.
bench-pool bench-numa: packages-build
	cargo bench --locked --no-default-features --bench $(@:bench-%=%) -- $(ARGS)

# The server beside MariaDB. ARGS picks parts: see benches/server/main.rs.
bench-server: packages-test
	cargo bench --locked --bench server -- $(ARGS)

# Plans every machine in DIR, and compares each with the folder's expected.tsv.
test-topologies: packages-build
	$(if $(DIR),,$(error name the folder: make test-topologies DIR=path))
	TOPOLOGIES_DIR="$(abspath $(DIR))" cargo test --locked --test topology -- --ignored --nocapture

# Checks pins and pages on emulated machines with several nodes. LAYOUT picks one: dual, snc, odd,
# or seed, which has 72 CPUs and boots only on request.
test-numa: packages-test
	$(if $(filter-out dual snc odd seed,$(LAYOUT)),$(error LAYOUT is one of dual, snc, odd and seed))
	cargo test --locked --test numa -- --ignored --nocapture boot_$(LAYOUT) $(if $(LAYOUT),,--skip boot_seed)

# Fills, churns and restarts the server under a cgroup's memory limit, on an emulated machine.
test-memory: packages-full
	cargo test --locked --release --test numa -- --ignored --nocapture under_a_memory_limit

# Every real client, with those that need Node and a JDK.
test-clients: packages-full
	cargo test --locked --test clients -- --include-ignored

test-deploy: packages-full
	cargo test --locked --test deploy

test-install: packages-full deb
	scripts/test-install target/debian/numapool_*.deb

# Installs and runs the package on an emulated Debian. Making its disk, once, needs root.
test-service: packages-full deb
	lintian --fail-on error,warning --suppress-tags copyright-without-copyright-notice target/debian/numapool_*.deb
	tests/deploy/debian-guest tests/deploy/service.sh target/debian/numapool_*.deb docs/operations.md

SOAK_SECONDS ?= 120
soak: packages-test
	SOAK_SECONDS=$(SOAK_SECONDS) SOAK_IDLE=10000 KILL_ROUNDS=100 \
	  cargo test --locked --test server -- --nocapture --test-threads=1 soak:: durability::

FUZZ_SECONDS ?= 600
fuzz: packages-build
	fuzz/run $(FUZZ_SECONDS)

deb: packages-build
	cargo build --release --locked
	rm -rf target/debian
	deploy/debian/build target/release/numapool target/debian

lint: packages-build
	cargo fmt --check
	cargo clippy --locked --all-targets --test deploy -- -D warnings
	cargo clippy --locked --no-default-features -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps

packages-build packages-run packages-test packages-full:
	@scripts/packages $(@:packages-%=%)
