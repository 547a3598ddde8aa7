.PHONY: test test-full lint sdk bench

# Many tests wait, so even a small machine runs four at once.
test: export RUST_TEST_THREADS ?= $(shell cores=$$(nproc); echo $$((cores < 4 ? 4 : cores)))

# Installs what is missing, lints, and runs the tests on SQLite and on PostgreSQL.
test: lint
	cargo test --locked
	scripts/install-sdks.sh
	cargo test --locked -- --ignored peer_
	scripts/with-postgres.sh cargo test --locked -p remit-cli --test it

# Adds the suites that need large downloads or root.
test-full: test
	set -e; for suite in scripts/full/*.sh; do echo "== $$suite"; $$suite; done

lint:
	scripts/install.sh
	cargo fmt --all --check
	bash -c '. scripts/lib.sh && PATH=$$PATH:$$CACHE/deny/bin cargo deny --locked check --deny warnings licenses bans sources'
	cargo clippy --locked --workspace --all-targets -- -D warnings
	scripts/lint-scripts.sh

# Run this after a change to the API.
sdk:
	cargo run --quiet -- schema openapi | python3 scripts/generate_sdks.py

bench:
	cargo build --locked --release -p remit-cli -p remit-bench
	command -v bwrap >/dev/null || bash -c '. scripts/lib.sh && apt_install bubblewrap'
	scripts/with-postgres.sh target/release/remit-bench $(ONLY)
