//! What every back end promises. The commands here need only a POSIX shell and BusyBox's tools.

mod commands;
mod files;
mod isolation;
mod limits;
mod streams;
