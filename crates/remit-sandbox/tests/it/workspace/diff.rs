use remit_sandbox::workspace::apply;

use super::*;

/// Checks that git and Remit both turn the project into what the agent left, with and without an overlay.
fn round_trip(before: &str, work: &str) {
    for overlay in [true, false] {
        let site = Site::new(before);
        let (original, tree) = (sh(&site.project, LISTING), site.task());
        let expected = agent(&tree, overlay, &format!("{work}\n{LISTING}"));
        let patch = tree.diff().unwrap();
        assert_eq!(sh(&site.project, LISTING), original, "the original is untouched");

        fs::write(site.root.path().join("patch"), &patch).unwrap();
        let by_git = format!("cp -a project copy; cd copy; git apply --whitespace=nowarn ../patch; {LISTING}");
        assert_eq!(sh(site.root.path(), &by_git), expected, "{}", text(&patch));
        apply(&patch, &site.project).unwrap();
        assert_eq!(sh(&site.project, LISTING), expected, "{}", text(&patch));
    }
}

#[test]
fn odd_names_binaries_modes_and_deleted_folders_apply() {
    round_trip(
        &format!(
            r#"for name in 'résumé 表.txt' 'a"b' -n 'two words' run.sh; do echo old > "./$name"; done
            printf 'a\0b' > image; printf '\0' > gone.bin; mkdir -p old/deep; echo 1 > old/deep/a; : > old/empty; {COMMIT}"#
        ),
        r#"for name in 'résumé 表.txt' 'a"b' -n 'two words' 'back\slash' "$(printf 'new\nline\ttab\377')"; do echo new > "./$name"; done
        head -c 70001 /dev/urandom > image; printf '\0\1' > 'new é.bin'; rm gone.bin; chmod +x run.sh; rm -r old
        : > 'empty file'; : > 'é'; echo x > 'a b/c' 2>/dev/null || true"#,
    );
}

#[test]
fn a_name_may_change_its_kind() {
    round_trip(
        "mkdir a d e; echo 1 > a/x; echo 2 > b; echo 3 > c; echo 4 > d/x; echo 5 > e/x; echo 6 > e/y; ln -s b l; ln -s d m; ln -s b n",
        "rm -r a b c d e l m; echo 1 > a; mkdir b e m; echo 2 > b/x; ln -s a c; ln -s /etc d; echo 5 > e/x; echo 7 > l
         echo 8 > m/x; ln -sfn nowhere n",
    );
}

#[test]
fn line_endings_and_missing_final_newlines_are_kept() {
    round_trip(
        r"printf 'a\r\nb\r\n' > crlf; printf 'a\nb' > cut; printf 'a\nb\n' > whole; printf 'a\nb' > both; : > empty; echo a > emptied
          printf 'caf\351\n' > latin; seq 100 > long",
        r"printf 'a\r\nc\r\n' > crlf; printf 'a\nb\n' > cut; printf 'a\nb' > whole; printf 'z\nb' > both; echo a > empty; : > emptied
          printf 'th\351\n' > latin; sed -i '1d; 7s/.*/x/; 14s/.*/y/; 22a-- a/z' long; echo end >> long",
    );
}

#[test]
fn random_edits_apply() {
    let program = |seed| {
        format!(
            "for n in $(seq 40); do awk -v s={seed}$n 'BEGIN {{ srand(s); for (i = 0; i < 60; i++) \
             if (rand() > 0.06) print (rand() < 0.06 ? int(rand() * 5) : i % 9); if (rand() < 0.3) printf \"x\" }}' > f$n; done"
        )
    };
    round_trip(&program(1), &program(2));
}

#[test]
fn swapped_folders_show_though_their_files_keep_their_times() {
    round_trip("mkdir a b; echo 1 > a/x; echo 2 > b/x; touch -r a/x b/x", "mv a c; mv b a; mv c b");
}

#[test]
fn a_nested_repository_and_an_edited_submodule_both_show() {
    let site = Site::new(&format!(
        "mkdir ../lib; (cd ../lib; echo 1 > code; {COMMIT}); git init -q
         git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm first"
    ));
    for overlay in [true, false] {
        let tree = site.task();
        agent(&tree, overlay, "git status --short; git init -q sub; echo new > sub/file; echo 2 > lib/code");
        assert_eq!(changed(&tree), ["lib/code", "sub/file"]);
    }
}

#[test]
fn build_output_stays_out_but_tracked_files_count_even_if_ignored() {
    let site = Site::new(&format!(
        "printf 'out/\\r\\n*.log\\n!keep.log\\n' > .gitignore; mkdir out; echo 1 > out/tracked; git init -q; git add -f out/tracked
         echo '*.tmp' > .git/info/exclude; {COMMIT}"
    ));
    for overlay in [true, false] {
        let tree = site.task();
        agent(
            &tree,
            overlay,
            "mkdir -p src/__pycache__ target own; echo '*' > own/.gitignore; mkfifo pipe; touch .gitignore
             for f in out/new out/tracked a.log keep.log a.tmp src/__pycache__/m.pyc target/CACHEDIR.TAG own/x; do echo 2 > $f; done",
        );
        assert_eq!(changed(&tree), ["keep.log", "out/tracked"]);
    }
}

#[test]
fn links_are_never_followed_on_the_host() {
    let site = Site::new("mkdir ../private d; echo hunter2 > ../private/key; echo 1 > d/key");
    let (tree, private) = (site.task(), site.root.path().join("private"));
    agent(
        &tree,
        true,
        &format!("rm -r d; ln -s {0} d; ln -s {0}/key key; ln -s {0}/key .gitignore", private.display()),
    );
    let patch = text(&tree.diff().unwrap());
    assert!(patch.contains("new file mode 120000") && !patch.contains("hunter2"), "{patch}");
    tree.erase().unwrap();
    assert!(private.join("key").exists() && tree.diff().unwrap().is_empty());
}

#[test]
fn nothing_from_the_agents_git_folder_runs_on_the_host() {
    let site = Site::new(&format!("echo 1 > a; {COMMIT}"));
    let (tree, ran) = (site.task(), site.root.path().join("ran"));
    let config = fs::read(site.project.join(".git/config")).unwrap();
    let work = format!(
        r#"for key in core.fsmonitor diff.external filter.x.clean filter.x.smudge; do git config $key 'touch {0}'; done
        mkdir -p .git/hooks sub/.GIT; echo 1 > sub/.GIT/config; printf '#!/bin/sh\ntouch {0}' > .git/hooks/pre-commit
        chmod +x .git/hooks/pre-commit; echo '* filter=x' > .gitattributes; echo 2 > a"#,
        ran.display()
    );
    agent(&tree, true, &work);
    assert_eq!(apply(&tree.diff().unwrap(), &site.project).unwrap(), [Path::new(".gitattributes"), Path::new("a")]);
    sh(&site.project, "git diff; git commit -qam second");
    site.freeze();
    assert!(!ran.exists());
    assert_eq!(fs::read(site.project.join(".git/config")).unwrap(), config);
}

#[test]
fn a_task_continues_from_another_under_either_form() {
    for (first, second) in [(true, true), (true, false), (false, true)] {
        let site = Site::new("mkdir d; echo 1 > d/a; echo 1 > d/b; echo 1 > gone; echo out > .gitignore");
        let spec = site.freeze();
        let (earlier, later) = (site.tree(&spec), site.tree(&spec));
        let left = agent(&earlier, first, &format!("rm -r d gone; mkdir d; echo 2 > d/a; echo 3 > out; {LISTING}"));
        later.copy_from(&earlier).unwrap();
        assert_eq!(agent(&later, second, &format!("{LISTING}; echo 4 > d/a")), left);
        assert_eq!(agent(&earlier, first, "cat d/a"), "2\n");
        assert_eq!(changed(&later), ["d/a", "d/b", "gone"]);
    }
}

#[test]
fn scratch_starts_empty_and_keeps_its_files() {
    let site = Site::new("");
    let tree = site.tree(&site.workspaces.freeze(org(), &Workspace::default(), &[]).unwrap());
    assert!(tree.diff().unwrap().is_empty() && site.stored("").is_empty());
    assert_eq!(agent(&tree, true, "ls -A; echo 1 > a"), "");
    assert_eq!((agent(&tree, false, "cat a"), changed(&tree)), ("1\n".into(), vec!["a".into()]));
}

#[test]
fn a_file_too_large_for_a_patch_is_named() {
    let site = Site::new("");
    let tree = site.task();
    agent(&tree, true, "truncate -s 300M huge");
    assert_eq!(tree.diff().unwrap_err().message, "making the diff: \"huge\" takes the diff over 256 MiB");
}
