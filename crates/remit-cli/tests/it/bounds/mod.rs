//! Every size, depth and rate has a limit, with a quick refusal past it.
