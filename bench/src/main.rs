//! Remit's benchmarks. All but `verdict` run the release binary with durability, sealing and the sandbox on. Where there
//! is a floor or a peer, it is measured in the same run.
//!
//! `make bench` runs them all, and `make bench ONLY="verdict step"` runs some.

mod broker;
mod facade;
mod floor;
mod growth;
mod latency;
mod measure;
mod proxies;
mod quick;
mod repository;
mod scale;
mod schedules;
mod step;
mod throughput;
mod verdict;
mod waiting;
mod workspace;

const BENCHMARKS: &[(&str, fn())] = &[
    // One a line.
    ("broker", broker::run),
    ("facade", facade::run),
    ("schedules", schedules::run),
    ("step", step::run),
    ("long", step::long),
    ("throughput", throughput::run),
    ("latency", latency::run),
    ("idle", waiting::idle),
    ("wide", waiting::wide),
    ("verdict", verdict::run),
    ("growth", growth::run),
    ("workspace", workspace::run),
    ("repository", repository::run),
    ("scale", scale::sqlite),
    ("scale-postgres", scale::postgres),
];

fn main() {
    let asked: Vec<_> = std::env::args().skip(1).collect();
    match asked.first().map(String::as_str) {
        Some(facade::CLIENT) => return facade::client(),
        Some(floor::TOOL) => return floor::tool(asked.get(1)),
        _ => {}
    }
    if let Some(unknown) = asked.iter().find(|asked| BENCHMARKS.iter().all(|(name, _)| name != asked)) {
        let names: Vec<_> = BENCHMARKS.iter().map(|(name, _)| *name).collect();
        eprintln!("there is no benchmark {unknown:?}; there are {}", names.join(", "));
        std::process::exit(2);
    }
    measure::machine();
    for (name, run) in BENCHMARKS.iter().filter(|(name, _)| asked.is_empty() || asked.iter().any(|asked| asked == name))
    {
        println!("\n## {name}");
        run();
    }
}
