# Each target installs the system packages that it needs and the host lacks.
.NOTPARALLEL:
.PHONY: run test test-rust test-full test-topologies lint packages-build packages-test packages-full

# Builds the server and serves a demo table. ARGS adds flags.
run: packages-build
	cargo run --release --locked -- serve --demo $(ARGS)

# The suites that CI runs.
test: test-rust

test-rust: packages-test
	cargo test --locked

# Those, and the slow suites.
test-full: packages-full test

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
