# Each target installs the system packages that it needs and the host lacks.
.NOTPARALLEL:
.PHONY: test-loom test-valgrind bench-pool bench-numa
.PHONY: run test test-rust test-full test-topologies lint packages-build packages-test packages-full

# Builds the server and serves a demo table. ARGS adds flags.
run: packages-build
	cargo run --release --locked -- serve --demo $(ARGS)

# The suites that CI runs.
test: test-rust test-loom

test-rust: packages-test
	cargo test --locked

# Those, and the slow suites.
test-full: packages-full test test-valgrind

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

# Plans every machine in DIR, and compares each with the folder's expected.tsv.
test-topologies: packages-build
	$(if $(DIR),,$(error name the folder: make test-topologies DIR=path))
	TOPOLOGIES_DIR="$(abspath $(DIR))" cargo test --locked --test topology -- --ignored --nocapture

lint: packages-build
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --no-default-features -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps

packages-build packages-test packages-full:
	@scripts/packages $(@:packages-%=%)
