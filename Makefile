.PHONY: test test-full lint bench

# Installs what is missing, lints, and runs the tests on SQLite and on PostgreSQL.
test: lint
	cargo test --locked
	cargo test --locked peer_ -- --ignored
	scripts/with-postgres.sh cargo test --locked -p remit-cli --test it

# Adds the suites that need large downloads or root.
test-full: test
	set -e; for suite in scripts/full/*.sh; do echo "== $$suite"; $$suite; done

lint:
	scripts/install.sh
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	scripts/lint-scripts.sh

bench:
	cargo build --locked --release -p remit-cli -p remit-bench
	scripts/with-postgres.sh target/release/remit-bench $(ONLY)
