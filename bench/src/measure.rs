//! What every benchmark needs: a world round the binary, medians, and one way to print.

use std::{fmt::Display, path::PathBuf, time::Duration};

use remit_testkit::{
    model::{Dialect, MockModel},
    world::World,
};

/// The `remit` that was built beside this program.
pub fn binary() -> PathBuf {
    std::env::current_exe().expect("this program's path").with_file_name("remit")
}

/// A world on SQLite.
pub fn world(mock: MockModel) -> World {
    World::on(binary(), mock, Dialect::Anthropic, None)
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

pub fn row(name: &str, figure: impl Display) {
    println!("{name:<64} {figure}");
}
