//! Commands. Each opens the data folder itself, so its time is that of a whole process.

use std::time::Instant;

use remit_testkit::world::World;

use super::{Bench, cases, unmarked};

const TABLE: &str = include_str!("commands.txt");
const ROUNDS: usize = 5;

/// The commands at and below `command`, as its help lists them.
fn commands(world: &World, command: &str) -> Vec<String> {
    let help = world.run(&command.split_whitespace().chain(["--help"]).collect::<Vec<_>>());
    let listed =
        help.expect(0).lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> = names.filter(|name| !["", "help"].contains(name)).collect();
    if names.is_empty() {
        return vec![command.to_owned()];
    }
    names.into_iter().flat_map(|name| commands(world, &format!("{command}{name} "))).collect()
}

pub fn run(bench: &mut Bench) {
    let stores = bench.stores;
    let is_known = |command: &str| {
        cases(TABLE).any(|case| format!("{} ", case.trim_start_matches(['*', '-', ' '])).starts_with(command))
    };
    bench.expect_cases(commands(&stores[0].world, "").into_iter().filter(|command| !is_known(command)), "commands.txt");
    bench.begin("Commands", ROUNDS);
    for case in cases(TABLE).filter(|case| !case.starts_with('-')) {
        bench.time(case, |store| {
            let (arguments, world) = (stores[store].fill(unmarked(case).split(' ')), &stores[store].world);
            let started = Instant::now();
            if case == "serve" {
                let server = world.serve();
                server.get("/v1/me");
                return Ok(started.elapsed());
            }
            let ran = world.command().args(arguments).output().expect("remit");
            if ran.status.success() { Ok(started.elapsed()) } else { Err(String::from_utf8_lossy_owned(ran.stderr)) }
        });
    }
}
