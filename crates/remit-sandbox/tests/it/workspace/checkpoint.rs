use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use remit_core::{Error, Result, workspace::Omission};
use remit_sandbox::workspace::{Blobs, Checkpoints};

use super::*;

/// Blobs in memory, behind a connection that can be lost for good after some writes. It counts reads and listings.
#[derive(Clone, Default)]
pub(super) struct Memory(Arc<Mutex<BTreeMap<String, Vec<u8>>>>, Arc<Mutex<Option<usize>>>, Arc<[AtomicU64; 2]>);

impl Memory {
    fn alive(&self) -> Result<()> {
        if *self.1.lock().unwrap() == Some(0) { Err(Error::unavailable("killed")) } else { Ok(()) }
    }

    fn bytes(&self) -> usize {
        self.0.lock().unwrap().values().map(Vec::len).sum()
    }

    fn resume(&self) -> Checkpoints {
        *self.1.lock().unwrap() = None;
        Checkpoints::resume(Box::new(self.clone())).unwrap()
    }

    fn until(&self, turn: u64) -> Checkpoints {
        Checkpoints::until(Box::new(self.clone()), turn).unwrap()
    }
}

impl Blobs for Memory {
    fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.alive()?;
        self.1.lock().unwrap().iter_mut().for_each(|left| *left -= 1);
        self.0.lock().unwrap().insert(name.into(), bytes.into());
        Ok(())
    }

    fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.2[0].fetch_add(1, Ordering::Relaxed);
        self.0.lock().unwrap().get(name).cloned().ok_or_else(|| Error::not_found("blob", name))
    }

    fn list(&self) -> Result<Vec<String>> {
        self.2[1].fetch_add(1, Ordering::Relaxed);
        self.alive().map(|()| self.0.lock().unwrap().keys().cloned().collect())
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.alive().map(|()| drop(self.0.lock().unwrap().remove(name)))
    }
}

#[test]
fn any_turn_can_be_restored() {
    let turns = [
        "echo 2 > a; mkdir -p new/deep; echo 1 > new/deep/x; : > empty; git add -A; git commit -qm second",
        "rm -r d new/deep; chmod +x a; ln -s a new/deep",
        "true",
        "mkdir d; echo 3 > d/other; rm -r new a; mkdir a; echo 4 > a/b; echo 5 > .env",
    ];
    for overlay in [true, false] {
        let site = Site::new(&format!("echo 1 > a; mkdir d; echo 1 > d/x; echo .env > .gitignore; {COMMIT}"));
        let (spec, blobs) = (site.freeze(), Memory::default());
        let (tree, look) = (site.tree(&spec), format!("{LISTING}; git log --format=%s"));
        let mut states = vec![agent(&tree, overlay, &look)];
        for (turn, work) in (1..).zip(turns) {
            states.push(agent(&tree, overlay, &format!("{work}; {look}")));
            blobs.resume().save(&tree, turn).unwrap();
        }
        for (turn, state) in (0..).zip(&states) {
            let fork = site.tree(&spec);
            blobs.until(turn).restore(&tree, &fork).unwrap();
            assert_eq!(&agent(&fork, turn % 2 == 0, &look), state, "turn {turn}");
        }
    }
}

#[test]
fn links_and_a_venv_come_back_and_what_is_skipped_is_named() {
    let site = Site::new("echo hunter2 > ../secret; printf 'build\\n' > .gitignore");
    let (tree, blobs) = (site.task(), Memory::default());
    let work = format!(
        "echo 1 > a; ln a hard; ln -s a relative; ln -s {} absolute; ln -s nowhere dangling; mkfifo pipe
         /usr/bin/python3 -m venv --without-pip env; {LISTING}; mkdir build; echo 1 > build/a; truncate -s 65M build/b",
        site.root.path().join("secret").display()
    );
    let before = agent(&tree, true, &work);
    blobs.resume().save(&tree, 1).unwrap();
    assert!(!blobs.0.lock().unwrap().values().any(|blob| text(blob).contains("hunter2")));

    tree.release().unwrap();
    assert!(!tree.exists());
    let state = blobs.resume();
    assert!(state.catch_up(&tree).unwrap());
    assert_eq!(agent(&tree, true, LISTING), before);
    assert!(agent(&tree, true, "env/bin/python -Bc 'import sys; print(sys.prefix)'").ends_with("/env\n"));
    let skipped: Vec<_> = state.skipped().iter().map(|left| (&*left.path, left.reason)).collect();
    assert_eq!(skipped, [("pipe", Omission::Special), ("build", Omission::Ignored)]);
}

#[test]
fn a_big_file_is_stored_once_and_a_cut_off_checkpoint_leaves_nothing() {
    const BIG: usize = 200_000_000;
    let site = Site::new("");
    let (tree, blobs) = (site.task(), Memory::default());
    agent(&tree, true, &format!("head -c {BIG} /dev/urandom > big"));
    *blobs.1.lock().unwrap() = Some(3);
    assert!(Checkpoints::resume(Box::new(blobs.clone())).unwrap().save(&tree, 1).is_err());
    assert!(blobs.bytes() > 0);

    let mut checkpoints = blobs.resume();
    assert_eq!((blobs.bytes(), checkpoints.turn()), (0, None));
    for turn in 1..=20 {
        agent(&tree, true, &format!("echo {turn} >> small; [ {turn} != 10 ] || mv big moved"));
        checkpoints.save(&tree, turn).unwrap();
    }
    assert!((BIG..BIG + 20_000).contains(&blobs.bytes()), "{}", blobs.bytes());
    let before = agent(&tree, true, LISTING);
    tree.erase().unwrap();
    assert!(blobs.resume().catch_up(&tree).unwrap());
    assert_eq!(agent(&tree, true, LISTING), before);
}

#[test]
fn another_machine_restores_from_the_same_source_and_no_other() {
    let site = Site::new(&format!("echo 1 > a; {COMMIT}"));
    let (spec, blobs) = (site.freeze(), Memory::default());
    let tree = site.tree(&spec);
    agent(&tree, true, "echo 2 > a");
    blobs.resume().save(&tree, 1).unwrap();

    let other = Workspaces::open(&site.root.path().join("other")).unwrap();
    let again = || other.substitute(org(), &spec, &other.freeze(org(), &spec.source, &site.roots()).unwrap());
    sh(&site.project, "touch new; git branch later");
    assert!(again().is_err() && !other.has(org(), &spec));
    sh(&site.project, "rm new");
    again().unwrap();
    let moved = other.tree(org(), TaskId::from_bits(1), &spec);
    assert!(blobs.resume().catch_up(&moved).unwrap());
    assert_eq!(moved.diff().unwrap(), tree.diff().unwrap());

    // Back on the first machine, the files there are stale.
    assert!(!blobs.resume().catch_up(&tree).unwrap());
    agent(&moved, true, "echo 3 > a");
    blobs.resume().save(&moved, 2).unwrap();
    assert!(blobs.resume().catch_up(&tree).unwrap() && !blobs.resume().catch_up(&moved).unwrap());
    assert_eq!(agent(&tree, true, "cat a"), "3\n");
}

/// Has the only task's files date from an earlier boot, and runs a script in the folder of its changes.
fn reboot(site: &Site, damage: &str) {
    sh(&site.stored("tasks")[0], &format!("[ -L boot ]; ln -sfn earlier boot; cd workspace/[up]*[rn]; {damage}"));
}

#[test]
fn after_a_reboot_files_are_rolled_back_only_if_they_are_in_doubt() {
    let cases = [
        ("true", false, false),
        ("true", true, true),
        (r"printf '\0\0' > a", false, true),
        ("rm d/new", false, true),
        (": > kept", false, true),
    ];
    for overlay in [true, false] {
        for (damage, was_working, rolls_back) in cases {
            let site = Site::new("echo 1 > a; echo 1 > gone; echo 1 > kept");
            let (tree, blobs) = (site.task(), Memory::default());
            let work = format!("echo 2 > a; rm gone; mkdir d; echo 3 > d/new; ln -s a link; mkfifo pipe; {LISTING}");
            let before = agent(&tree, overlay, &format!("touch ~/own; {work}"));
            blobs.resume().save(&tree, 1).unwrap();
            assert!(!tree.predates_boot() && !blobs.resume().recover(&tree, true).unwrap());

            reboot(&site, damage);
            assert_eq!(blobs.resume().recover(&tree, was_working).unwrap(), rolls_back, "{damage}");
            // A reader may come ahead of the driver, which must still hear of it.
            assert_eq!(blobs.resume().recover(&tree, false).unwrap(), rolls_back, "{damage}");
            tree.trust().unwrap();
            assert!(!tree.predates_boot());
            assert_eq!(agent(&tree, overlay, LISTING), before);
            let beyond = agent(&tree, overlay, "find . ~ -name pipe -o -name own | wc -l");
            assert_eq!(beyond, if rolls_back { "0\n" } else { "2\n" });
        }
    }
}

#[test]
fn a_wake_reads_a_few_indexes_however_many_there_are() {
    let site = Site::new("");
    let (tree, blobs) = (site.task(), Memory::default());
    let folder = tree.mounts(true).unwrap().workspace.upper;
    let wake = |blobs: &Memory| Checkpoints::resume_beside(Box::new(blobs.clone()), &tree).unwrap();
    for turn in 1..=40 {
        fs::write(folder.join((turn % 13).to_string()), (turn % 17).to_string()).unwrap();
        wake(&blobs).save(&tree, turn).unwrap();
        let [reads, listings] = blobs.2.each_ref().map(|count| count.swap(0, Ordering::Relaxed));
        assert!(reads <= 9 && listings == 1, "turn {turn}: {reads} reads, {listings} listings");
    }
    let fork = site.tree(&site.freeze());
    wake(&blobs).restore(&tree, &fork).unwrap();
    assert_eq!(agent(&fork, true, LISTING), agent(&tree, true, LISTING));
    assert_eq!(wake(&Memory::default()).turn(), None, "a summary counts only if storage bears it out");
}

#[test]
fn too_many_ignored_files_or_too_large_a_file_is_skipped_and_named() {
    let site = Site::new("printf 'fits\nover\n' > .gitignore");
    let (tree, blobs) = (site.task(), Memory::default());
    // A folder counts as one of its files.
    let work = "mkdir fits over; seq -f fits/%g 4999 | xargs touch; seq -f over/%g 5000 | xargs touch
        truncate -s $((4 * 1024 * 1024 * 1024 + 1)) huge";
    agent(&tree, true, work);
    blobs.resume().save(&tree, 1).unwrap();
    tree.release().unwrap();
    let state = blobs.resume();
    assert!(state.catch_up(&tree).unwrap());
    assert_eq!(agent(&tree, true, "ls; ls fits | wc -l"), "fits\n4999\n");
    let skipped: Vec<_> = state.skipped().iter().map(|left| (&*left.path, left.reason)).collect();
    assert_eq!(skipped, [("huge", Omission::TooLarge), ("over", Omission::Ignored)]);
}
