//! Seeded properties of writing, reading and applying patches.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
};

use remit_sandbox::workspace::{apply, is_applied};

use super::*;
use crate::dice::{Dice, rounds};

const NAMES: &[&[u8]] =
    &[b"a", b"b", b"a b", b" ", b"\"", b"\\", b"\n", b"\t", b"\xff", b"\xc3\xa9", b"-", b"a/", b" b/", b"\\101"];
/// Few, so that they repeat, and most of them could be taken for a part of the patch.
const LINES: &[&[u8]] = &[
    b"a\n",
    b"a\n",
    b"b\n",
    b"\n",
    b"}\n",
    b" \r\n",
    b"\xff\n",
    b"-- a/a\n",
    b"++ b/a\n",
    b"@@ -1 +1 @@\n",
    b"diff --git a/a b/a\n",
    b"\\ No newline at end of file\n",
    b"open",
];

#[derive(Clone, Debug, PartialEq)]
enum Item {
    File { bytes: Vec<u8>, runs: bool },
    Link(PathBuf),
}

type Files = BTreeMap<PathBuf, Item>;

fn some(from: &[&[u8]], most: usize, dice: &mut Dice) -> Vec<u8> {
    (0..1 + dice.below(most)).flat_map(|_| from[dice.below(from.len())]).copied().collect()
}

/// Puts a new item in place of whatever is in its way.
fn add(files: &mut Files, dice: &mut Dice) {
    let path: PathBuf = Path::new(OsStr::from_bytes(&some(NAMES, 3, dice))).components().collect();
    let item = match dice.below(8) {
        0 => Item::Link(OsStr::from_bytes(&some(NAMES, 3, dice)).into()),
        1 => {
            let size = dice.below(4).pow(5);
            Item::File { bytes: dice.bytes(size), runs: false }
        }
        kind => Item::File { bytes: some(LINES, 40, dice), runs: kind == 2 },
    };
    files.retain(|other, _| !other.starts_with(&path) && !path.starts_with(other));
    files.insert(path, item);
}

fn edited(mut files: Files, dice: &mut Dice) -> Files {
    files.retain(|_, _| dice.below(8) > 0);
    for item in files.values_mut() {
        let Item::File { bytes, runs } = item else { continue };
        *runs ^= dice.below(8) == 0;
        for _ in 0..dice.below(4) {
            let at = dice.below(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + dice.below(20)), some(LINES, 3, dice));
        }
        bytes.truncate(if dice.below(16) == 0 { 0 } else { usize::MAX });
    }
    (0..1 + files.len() / 4).for_each(|_| add(&mut files, dice));
    files
}

fn put(folder: &Path, files: &Files) {
    for entry in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        fs::remove_file(&entry).or_else(|_| fs::remove_dir_all(&entry)).unwrap();
    }
    for (path, item) in files.iter().map(|(path, item)| (folder.join(path), item)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match item {
            Item::Link(target) => symlink(target, path).unwrap(),
            Item::File { bytes, runs } => {
                fs::write(&path, bytes).unwrap();
                fs::set_permissions(path, fs::Permissions::from_mode(if *runs { 0o755 } else { 0o644 })).unwrap();
            }
        }
    }
}

fn read(folder: &Path) -> Files {
    let mut files = Files::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (name, path, about) = (PathBuf::from(entry.file_name()), entry.path(), entry.metadata().unwrap());
        if about.is_dir() {
            files.extend(read(&path).into_iter().map(|(inner, item)| (name.join(inner), item)));
        } else if about.is_symlink() {
            files.insert(name, Item::Link(fs::read_link(path).unwrap()));
        } else {
            let runs = about.permissions().mode() & 0o100 != 0;
            files.insert(name, Item::File { bytes: fs::read(path).unwrap(), runs });
        }
    }
    files
}

/// A site whose project has the first files, and the patch of a task that left the second.
fn change(size: usize, dice: &mut Dice) -> (Site, Files, Files, Vec<u8>) {
    let (site, mut before) = (Site::new(""), Files::new());
    (0..size).for_each(|_| add(&mut before, dice));
    put(&site.project, &before);
    let (tree, after) = (site.task(), edited(before.clone(), dice));
    put(&tree.mounts(false).unwrap().workspace.upper, &after);
    let patch = tree.diff().unwrap();
    (site, before, after, patch)
}

#[track_caller]
fn assert_holds(folder: &Path, files: &Files, patch: &[u8]) {
    let found = read(folder);
    let wrong = found.keys().chain(files.keys()).find(|path| found.get(*path) != files.get(*path));
    assert_eq!(wrong, None, "{}", text(patch));
}

#[test]
fn git_and_remit_both_turn_the_old_files_into_the_new() {
    let mut dice = Dice::seeded();
    for _ in rounds(8) {
        let (site, before, after, patch) = change(40, &mut dice);
        assert!(!is_applied(&patch, &site.project));
        apply(&patch, &site.project).unwrap_or_else(|error| panic!("{error}\n{}", text(&patch)));
        assert_holds(&site.project, &after, &patch);
        assert!(is_applied(&patch, &site.project), "{}", text(&patch));

        put(&site.project, &before);
        // Git cannot put a folder in the place of a link that loops.
        let loops =
            |path| fs::metadata(site.project.join(path)).is_err_and(|it| it.raw_os_error() == Some(libc::ELOOP));
        if before.keys().any(loops) {
            continue;
        }
        fs::write(site.root.path().join("patch"), &patch).unwrap();
        sh(&site.project, "git apply --whitespace=nowarn ../patch");
        assert_holds(&site.project, &after, &patch);
    }
}

#[test]
fn a_damaged_patch_changes_nothing_or_writes_only_what_the_task_wrote() {
    let (mut dice, mut refused) = (Dice::seeded(), 0);
    let content = |item: &Item| match item {
        Item::File { bytes, .. } => bytes.clone(),
        Item::Link(target) => target.as_os_str().as_bytes().to_vec(),
    };
    for _ in rounds(8) {
        let (site, before, after, sound) = change(4, &mut dice);
        for _ in 0..100 {
            let mut patch = sound.clone();
            dice.damage(&mut patch);
            if apply(&patch, &site.project).is_err() {
                assert_holds(&site.project, &before, &patch);
                refused += 1;
                continue;
            }
            for (path, item) in read(&site.project) {
                let mut known = [&before, &after].into_iter().filter_map(|files| files.get(&path));
                // Only a text's lines repeat its name, so a lost piece can put any other content under the name before.
                let is_unnamed = content(&item).is_empty() || content(&item).contains(&0);
                let is_moved = is_unnamed && after.values().any(|it| content(it) == content(&item));
                assert!(
                    is_moved || known.any(|it| content(it) == content(&item)),
                    "{path:?}\n{}\n{}",
                    text(&sound),
                    text(&patch)
                );
            }
            put(&site.project, &before);
        }
    }
    assert!(refused > 300, "only {refused} were refused");
}

#[test]
fn a_patch_that_lost_the_seam_between_two_files_is_refused() {
    let site = Site::new("");
    let tree = site.task();
    sh(&tree.mounts(false).unwrap().workspace.upper, "echo 1 > a; echo 2 > b");
    let patch = text(&tree.diff().unwrap());
    let second = &patch[patch.rfind("new file").unwrap()..];
    for end in ["new file", "--- "] {
        let spliced = format!("{}{second}", &patch[..patch.find(end).unwrap()]);
        assert!(apply(spliced.as_bytes(), &site.project).unwrap_err().message.contains("damaged"));
    }
}

/// Long files are compared in other ways than short ones, and repetitive ones piece by piece.
#[test]
fn long_files_apply_and_their_patches_stay_short() {
    let mut dice = Dice::seeded();
    for kinds in rounds(1).flat_map(|_| [20, 1 << 30]) {
        let (site, mut lines) = (Site::new(""), Vec::from_iter((0..12_000).map(|_| dice.below(kinds).to_string())));
        let file =
            |lines: &[String]| Files::from([("a".into(), Item::File { bytes: lines.join("\n").into(), runs: false })]);
        let before = file(&lines);
        put(&site.project, &before);
        let tree = site.task();
        for at in (0..200).map(|_| dice.below(11_000)).collect::<Vec<_>>().into_iter().chain([0, 11_500]) {
            lines.splice(at..at + dice.below(3), vec!["new".to_owned(); 1 + dice.below(2)]);
        }
        let after = file(&lines);
        put(&tree.mounts(false).unwrap().workspace.upper, &after);
        let patch = tree.diff().unwrap();
        assert!(text(&patch).matches("\n-").count() < 600);
        apply(&patch, &site.project).unwrap();
        assert_holds(&site.project, &after, &patch);

        put(&site.project, &before);
        fs::write(site.root.path().join("patch"), &patch).unwrap();
        sh(&site.project, "git apply ../patch");
        assert_holds(&site.project, &after, &patch);
    }
}
