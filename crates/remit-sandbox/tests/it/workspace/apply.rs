use remit_sandbox::workspace::apply;

use super::*;

fn patch_of(site: &Site, work: &str) -> Vec<u8> {
    let tree = site.task();
    agent(&tree, true, work);
    tree.diff().unwrap()
}

fn new_file(path: &str, mode: &str, content: &str) -> String {
    format!(
        "diff --git a/{path} b/{path}\nnew file mode {mode}\n@@ -0,0 +1,1 @@\n+{content}\n\\ No newline at end of file\n"
    )
}

#[test]
fn the_users_own_edits_and_permissions_are_kept() {
    let site = Site::new("seq 30 > a; chmod 600 a; echo 1 > b; chmod 640 b");
    let patch = patch_of(&site, "sed -i s/^20$/twenty/ a; chmod +x b");
    sh(&site.project, "sed -i '2a mine' a");
    apply(&patch, &site.project).unwrap();
    assert_eq!(sh(&site.project, "grep '[a-z]' a; stat -c %a a b; ls -A"), "mine\ntwenty\n600\n750\na\nb\n");
}

#[test]
fn a_conflict_changes_nothing() {
    let cases = [
        ("echo mine > z", "\"z\" has changed"),
        ("rm z", "\"z\" is no longer there"),
        ("mkdir n; echo mine > n/new", "\"n/new\" already exists"),
        ("mkdir -p n/new", "\"n/new\" already exists"),
        ("echo more >> d/gone", "\"d/gone\" has changed"),
        ("printf '\\0mine' > image", "\"image\" has changed"),
        ("mkdir ../outside; ln -s ../outside n", "\"n/new\" lies beyond \"n\""),
    ];
    for (edit, refusal) in cases {
        let site = Site::new("echo 1 > a; echo 1 > z; mkdir d; echo 1 > d/gone; printf '\\0a' > image");
        let patch = patch_of(
            &site,
            "echo 2 > a; echo 2 > z; rm -r d; mkdir b n; echo 1 > b/c; echo 1 > n/new; printf '\\0b' > image",
        );
        let look = format!("cd ..; find project outside -type d 2>&1 | sort; cd project; {LISTING}");
        let before = sh(&site.project, &format!("{edit}; {look}"));
        let error = apply(&patch, &site.project).unwrap_err().message;
        assert!(error.contains(refusal), "{error}");
        assert_eq!(sh(&site.project, &look), before, "{edit}");
    }
}

#[test]
fn a_second_application_is_refused() {
    let site = Site::new("yes same | head -n 20 > a");
    let patch = patch_of(&site, "echo same >> a");
    apply(&patch, &site.project).unwrap();
    assert!(apply(&patch, &site.project).unwrap_err().message.contains("already has the patch's changes"));
}

#[test]
fn no_patch_reaches_outside_or_into_git() {
    let site = Site::new("git init -q --separate-git-dir .bare; mkdir ../outside");
    let absolute = format!("{}/outside/x", site.root.path().display());
    let paths = [
        "../outside/x",
        &absolute,
        "a/../../outside/x",
        ".git/hooks/x",
        "a/.GiT/config",
        "git~1/x",
        ".bare/hooks/x",
        "",
    ];
    let mut patches = paths.map(|path| new_file(path, "100644", "x")).to_vec();
    patches.push(new_file("a", "120000", "../outside") + &new_file("a/x", "100644", "x"));
    patches.push(new_file("a", "104755", "x"));
    let before = sh(site.root.path(), "find . | sort");
    for patch in patches {
        assert!(apply(patch.as_bytes(), &site.project).is_err(), "{patch}");
        assert_eq!(sh(site.root.path(), "find . | sort"), before);
    }
}

#[test]
fn a_patch_cut_anywhere_never_gives_half_a_file() {
    let site = Site::new("");
    let patch = patch_of(&site, "seq 3 > a; printf '\\0abc' > b");
    for end in 0..patch.len() {
        let folder = tempfile::tempdir().unwrap();
        let _ = apply(&patch[..end], folder.path());
        for (name, whole) in [("a", &b"1\n2\n3\n"[..]), ("b", b"\0abc")] {
            assert!(
                fs::read(folder.path().join(name)).ok().is_none_or(|bytes| bytes == whole),
                "{}",
                text(&patch[..end])
            );
        }
    }
}
