//! The tools beyond files and shell.

mod grants;
