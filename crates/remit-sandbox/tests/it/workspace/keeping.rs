//! What outlasts a task, and for how long: setups, named workspaces and snapshots.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, SystemTime},
};

use super::{checkpoint::Memory, *};

/// Starts a task with a setup command, and says whether that had to run.
fn set_up(site: &Site, command: &str, scope: &str, overlay: bool) -> (Tree, bool) {
    let source = Workspace { setup: Some(command.into()), ..site.source() };
    let tree = site.tree(&site.workspaces.freeze(org(), &source, &site.roots()).unwrap());
    let pending = tree.pending_setup(scope).unwrap();
    if let Some(command) = &pending {
        agent(&tree, overlay, command);
        tree.keep_setup(scope).unwrap();
        assert_eq!(tree.pending_setup(scope).unwrap(), None);
    }
    (tree, pending.is_some())
}

#[test]
fn a_setup_runs_again_only_when_its_inputs_change() {
    for overlay in [true, false] {
        let script = "echo 'mkdir deps; cp uv.lock deps/made; touch uv.lock; git add -A' > install.sh";
        let site = Site::new(&format!("echo 1 > uv.lock; echo 1 > code; {script}; {COMMIT}"));
        let steps = [
            ("true", "one", true, "1\n1\n"),
            ("echo 2 > code", "one", false, "1\n2\n"),
            ("echo 2 > uv.lock", "one", true, "2\n2\n"),
            ("echo >> install.sh", "one", true, "2\n2\n"),
            ("true", "two", true, "2\n2\n"),
        ];
        for (edit, scope, runs, sees) in steps {
            sh(&site.project, edit);
            let (tree, ran) = set_up(&site, "sh ./install.sh", scope, overlay);
            assert_eq!((ran, &*agent(&tree, overlay, "cat deps/made code; echo 3 > code")), (runs, sees), "{edit}");
            assert_eq!(changed(&tree), ["code"]);
        }
    }
}

#[test]
fn a_setup_leaves_the_cache_with_an_erased_task_and_stays_under_the_others() {
    let site = Site::new("echo 1 > uv.lock");
    let [(erased, _), (kept, ran)] = [(); 2].map(|()| set_up(&site, "echo made > deps", "", true));
    assert!(!ran);
    erased.uncache_setup().and(erased.erase()).unwrap();
    site.workspaces.collect(SystemTime::now()).unwrap();
    assert_eq!((site.stored("setups").len(), &*agent(&kept, true, "cat deps")), (0, "made\n"));
}

#[test]
fn a_setup_that_edits_the_project_never_hides_newer_files() {
    let site = Site::new("echo 1 > uv.lock; echo 1 > settings; touch gone");
    for (edit, runs, sees) in
        [("true", true, "1\nset\n"), ("true", false, "1\nset\n"), ("echo 2 > settings", true, "2\nset\n")]
    {
        sh(&site.project, edit);
        let (tree, ran) = set_up(&site, "rm gone; sed -i '$a set' s*s", "", true);
        assert_eq!((ran, &*agent(&tree, true, "[ ! -e gone ]; cat settings")), (runs, sees));
        assert!(changed(&tree).is_empty());
    }
}

#[test]
fn a_named_workspace_carries_on_and_each_task_keeps_its_diff() {
    let site = Site::new("echo 0 > 0; echo out > .gitignore");
    let spec = site.workspaces.named("desk".into(), site.freeze());
    site.workspaces.name(org(), "desk", &spec).unwrap();
    site.workspaces.collect(SystemTime::now() + 30 * DAY).unwrap();
    let trees: Vec<_> = (0..20).map(|_| site.tree(&spec)).collect();
    for (number, tree) in (1..).zip(&trees) {
        agent(tree, number % 3 != 0, &format!("rm {}; echo {number} > {number}; echo >> out", number - 1));
        tree.commit(number).unwrap();
    }
    site.workspaces.collect(SystemTime::now() + 30 * DAY).unwrap();
    trees[3].commit(4).unwrap();
    site.workspaces.expect(org(), "desk", 20).unwrap();
    assert_eq!(agent(&site.tree(&spec), true, "ls; wc -l < out"), "20\nout\n20\n");
    site.workspaces.forget(org(), "desk").unwrap();
    site.workspaces.collect(SystemTime::now() + 30 * DAY).unwrap();
    assert_eq!(changed(&trees[3]), ["3", "4"]);
    assert!(site.tree(&spec).mounts(true).is_err());
}

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[test]
fn only_what_no_task_needs_is_collected() {
    let site = Site::new("echo 1 > a");
    let (queued, now) = (site.task(), SystemTime::now());
    queued.pin().unwrap();
    sh(&site.project, "echo 2 > a");
    site.freeze();
    sh(&site.project, "echo 3 > a");
    site.freeze();
    let stored = |days| {
        site.workspaces.collect(now + days * DAY).unwrap();
        ["snapshots", "layers", "sources", "trash"].map(|part| site.stored(part).len())
    };
    assert_eq!([stored(0), stored(2), stored(8)], [[3, 3, 1, 0], [1, 2, 1, 0], [1, 1, 0, 0]]);
    assert_eq!(agent(&queued, true, "cat a"), "1\n");
    assert_eq!([now, now + 8 * DAY].map(|now| site.workspaces.present(org(), now).unwrap()[0].idle), [false, true]);
    queued.erase().unwrap();
    assert_eq!(stored(8), [0; 4]);
    assert_eq!(agent(&site.task(), true, "cat a"), "3\n");
}

#[test]
fn snapshots_taken_during_collection_are_whole() {
    let site = Site::new("mkdir d; for n in $(seq 20); do echo $n > d/$n; done");
    std::thread::scope(|scope| {
        let takers = [1, 2].map(|number| {
            let site = &site;
            scope.spawn(move || {
                for round in 0..10 {
                    fs::write(site.project.join(format!("d/{number}")), round.to_string()).unwrap();
                    assert_eq!(
                        agent(&site.task(), false, &format!("ls d | wc -l; cat d/{number}")),
                        format!("20\n{round}")
                    );
                }
            })
        });
        while !takers.iter().all(|taker| taker.is_finished()) {
            site.workspaces.collect(SystemTime::now()).unwrap();
            std::thread::yield_now();
        }
    });
}

#[test]
fn what_cannot_be_carried_over_is_named_for_the_next_task() {
    let site = Site::new("");
    let (plain, deep) = (site.freeze(), "d/".repeat(100) + "x");
    let named = site.workspaces.named("desk".into(), plain.clone());
    site.workspaces.name(org(), "desk", &named).unwrap();
    let [earlier, first] = [&plain, &named].map(|spec| site.tree(spec));
    for tree in [&earlier, &first] {
        agent(tree, true, &format!("mkdir -p {deep}"));
    }
    assert_eq!(site.tree(&plain).copy_from(&earlier).unwrap()[0].path, format!("/workspace/{deep}"));

    first.commit(1).unwrap();
    let (other, layers) = (Workspaces::open(&site.root.path().join("other")).unwrap(), Mutex::new(HashMap::new()));
    let shared = |layer: &str| {
        let blobs: Memory = Clone::clone(layers.lock().unwrap().entry(layer.to_owned()).or_default());
        Ok(Box::new(blobs) as _)
    };
    other.import(org(), &named, &site.workspaces.export(org(), &named, &shared).unwrap(), &shared).unwrap();
    for machine in [&site.workspaces, &other] {
        assert_eq!(machine.lacking(org(), "desk", 1).unwrap()[0].path, deep);
        assert!(machine.lacking(org(), "desk", 2).unwrap().is_empty());
    }
}

#[test]
fn a_snapshot_is_searched_for_lockfiles_once() {
    let site = Site::new("echo 1 > uv.lock");
    assert!(set_up(&site, "touch deps", "", true).1);
    // A second search would find another lockfile.
    sh(&site.stored("layers")[0], "for file in ../*/uv.lock; do echo 2 > $file; done");
    assert!(!set_up(&site, "touch deps", "", true).1);
    site.workspaces.collect(SystemTime::now() + 2 * DAY).unwrap();
    assert!(site.stored("lockfiles").is_empty());
}

#[test]
fn an_upload_that_is_collected_is_no_longer_counted() {
    let site = Site::new("echo 1 > a");
    let (archive, _) = remit_sandbox::workspace::pack(&site.project, &[], &site.root.path().join("data")).unwrap();
    site.workspaces.admit(org(), &archive).unwrap();
    let stored = |days| {
        site.workspaces.collect(SystemTime::now() + days * DAY).unwrap();
        ["snapshots", "unclaimed"].map(|part| site.stored(part).len())
    };
    assert_eq!([stored(0), stored(2)], [[1, 1], [0, 0]]);
}
