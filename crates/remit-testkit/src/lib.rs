//! Stand-ins for Remit's tests and benchmarks.
