//! Model dialects, the price catalogue and the meter.
