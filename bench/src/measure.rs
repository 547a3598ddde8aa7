//! What every benchmark needs: a world round the binary, medians, and one way to print.

use std::{
    fmt::Display,
    fs,
    os::unix::fs::FileExt,
    path::PathBuf,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use remit_testkit::{
    model::{Dialect, MockModel},
    world::{Api, World},
};

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

pub fn own_path() -> PathBuf {
    std::env::current_exe().expect("this program's path")
}

/// The `remit` that was built beside this program, unless `REMIT_BENCH_BINARY` names another.
pub fn binary() -> PathBuf {
    std::env::var_os("REMIT_BENCH_BINARY").map_or_else(|| own_path().with_file_name("remit"), PathBuf::from)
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

/// Prints the hardware, and the flush time of the folder that the benchmarks keep their data in.
pub fn machine() {
    let info = fs::read_to_string("/proc/cpuinfo").expect("Linux");
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": ")).unwrap_or_default().1;
    row("processor", format!("{} cores of {model}", thread::available_parallelism().expect("Linux")));
    let world = world(MockModel::scripted([]));
    let file = fs::File::create(world.path("flush")).expect("our own folder");
    let flush = |_| {
        let started = Instant::now();
        file.write_all_at(&[1; 4096], 0).and_then(|()| file.sync_data()).expect("our own file");
        started.elapsed()
    };
    row("one flush", format!("{:.0?}", median((0..200).map(flush).collect())));
}

/// A tool that fails at once would pass for a quick one.
pub fn expect_no_failure(api: &Api, task: &str) {
    assert!(api.facts(task, "tool_result").iter().all(|result| result["is_error"] == false));
}

/// Runs one of the repository's scripts, and returns what it prints.
pub fn script(path: &str) -> String {
    let ran = Command::new(format!("{ROOT}/{path}")).stderr(Stdio::inherit()).output().expect(path);
    assert!(ran.status.success(), "{path} failed");
    String::from_utf8_lossy(&ran.stdout).trim().to_owned()
}

/// The interpreter of a cached virtual environment that has these packages.
pub fn python(name: &str, packages: &[&str]) -> PathBuf {
    let script = concat!(". ", env!("CARGO_MANIFEST_DIR"), "/../scripts/lib.sh && python_env \"$@\"");
    let made = Command::new("bash")
        .args(["-c", script, "bash", name])
        .args(packages)
        .stderr(Stdio::inherit())
        .output()
        .expect("bash");
    assert!(made.status.success(), "could not install {packages:?}");
    PathBuf::from(String::from_utf8_lossy(&made.stdout).trim()).join("bin/python")
}

/// A field of a process's `smaps_rollup`, such as `Rss`, in KiB.
pub fn memory(pid: u32, field: &str) -> u64 {
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).expect("a living process");
    let line = rollup.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    line.and_then(|line| line.split_whitespace().next()?.parse().ok()).expect("the field")
}

/// The CPU time of a process, in the kernel's ticks of 10 ms.
pub fn cpu_time(pid: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).expect("a living process");
    let user_and_system = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
    Duration::from_millis(10 * user_and_system.filter_map(|ticks| ticks.parse::<u64>().ok()).sum::<u64>())
}

/// Does `job` for each number below `count`, as 16 clients would.
pub fn in_parallel(count: usize, job: impl Fn(usize) + Sync) {
    const CLIENTS: usize = 16;
    let job = &job;
    thread::scope(|scope| {
        (0..CLIENTS).for_each(|first| drop(scope.spawn(move || (first..count).step_by(CLIENTS).for_each(job))))
    });
}
