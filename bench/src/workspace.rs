//! How soon a task has its first tool result, and how long its diff takes, by the size of the repository.
//!
//! A start runs from sending the task until the model receives the result of `true`. The peers do less: they only
//! give a command a copy of the same files. Docker runs if `BENCH_DOCKER_IMAGE` names an image that its daemon has.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use remit_testkit::{
    model::{MockModel, Turn},
    world::write,
};
use serde_json::json;

use crate::measure::{median, row, world};

const ROUNDS: usize = 7;
const EDIT: &str = "for n in 0 1 2 3 4; do echo more >> d0/f$n; done";

pub fn run() {
    let answered = Arc::new(Mutex::new(Instant::now()));
    let noted = answered.clone();
    let world = world(MockModel::start(move |request| match request.turn {
        0 => Turn::call("Bash", json!({"command": "true"})),
        1 => {
            *noted.lock().expect("no panic") = Instant::now();
            Turn::call("Bash", json!({"command": EDIT}))
        }
        _ => Turn::text("Done."),
    }));
    let server = world.serve();
    server.wait(&server.send(&server.agent(json!({})), "warm the server"), "done");
    for files in [100, 5_000, 50_000] {
        let project = world.project(&files.to_string(), &[]);
        for file in 0..files {
            write(&project.join(format!("d{}/f{}", file / 50, file % 50)), format!("{file:063}\n").repeat(32));
        }
        let commit =
            "git init -q && git add -A && git -c gc.auto=0 -c user.name=B -c user.email=b@example.com commit -qm B";
        time(&project, &format!("{commit} && git gc -q && sync")).expect("git");

        let agent = server.agent(json!({"workspace": {"kind": "local_copy", "path": project}}));
        let start = || {
            let (sent, task) = (Instant::now(), server.send(&agent, "start"));
            server.wait(&task, "done");
            (*answered.lock().expect("no panic") - sent, task)
        };
        let show = |name: &str, time: Option<Duration>| {
            row(
                &format!("{files} files: {name}"),
                time.map_or("not available".to_owned(), |time| format!("{time:.1?}")),
            );
        };
        show("Remit, first start", Some(start().0));
        show("Remit, start (target 50 ms at 5,000)", rounds(|_| Some(start().0)));
        let after_edit = |round| {
            write(&project.join("d1/f0"), format!("{round}\n"));
            Some(start().0)
        };
        show("Remit, start after an edit", rounds(after_edit));
        peers(&project, &world.path("copy"), &show);

        let task = start().1;
        let diff = |_| {
            let asked = Instant::now();
            assert_eq!(server.diff(&task).matches("diff --git").count(), 5);
            Some(asked.elapsed())
        };
        show("Remit, diff of 5 files over HTTP", rounds(diff));
        time(&project, EDIT).expect("a shell");
        show("git diff", rounds(|_| time(&project, "git diff")));
    }
}

fn peers(project: &Path, copy: &Path, show: &dyn Fn(&str, Option<Duration>)) {
    let bubblewrap = "bwrap --unshare-all --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64";
    let docker = "docker run --rm --pull never --network none";
    let (cp, image) = ("cp -a . \"$COPY\"", "\"${BENCH_DOCKER_IMAGE:?}\"");
    let peers = [
        ("cp -a", cp.to_owned()),
        (
            "cp -a, then bubblewrap",
            format!("command -v bwrap && {cp} && {bubblewrap} --bind \"$COPY\" /w /usr/bin/true"),
        ),
        (
            "bubblewrap on an overlay of the live folder",
            format!("{bubblewrap} --overlay-src . --tmp-overlay /w /usr/bin/true"),
        ),
        ("cp -a, then Docker", format!(": {image} && {cp} && {docker} -v \"$COPY\":/w {image} true")),
    ];
    for (name, script) in peers {
        let once = |_| {
            let took = time(project, &format!("COPY='{}'; {script}", copy.display()));
            let _ = fs::remove_dir_all(copy);
            took
        };
        show(name, (0..3).map(once).collect::<Option<_>>().map(median));
    }
}

fn rounds(once: impl FnMut(usize) -> Option<Duration>) -> Option<Duration> {
    (0..ROUNDS).map(once).collect::<Option<_>>().map(median)
}

/// None if the script fails, as it does without its program.
fn time(folder: &Path, script: &str) -> Option<Duration> {
    let (mut shell, started) = (Command::new("sh"), Instant::now());
    shell.args(["-c", script]).current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null());
    shell.status().ok()?.success().then(|| started.elapsed())
}
