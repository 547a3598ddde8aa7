//! Faults under mixed load, and a checker that confirms the promises from the outside.
