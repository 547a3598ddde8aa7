use remit_core::{Code, workspace::Omission};
use remit_sandbox::workspace::apply;

use super::*;

const FILES: &str = "find . -name .git -prune -o ! -type d -printf '%P\n' | LC_ALL=C sort | xargs";

fn left_out(spec: &WorkspaceSpec) -> Vec<(&str, Omission)> {
    spec.left_out.iter().map(|left| (&*left.path, left.reason)).collect()
}

#[test]
fn a_copy_takes_what_git_would_and_names_the_rest() {
    let site = Site::new(&format!(
        "printf '.env\nout/\n*.log\n' > .gitignore; mkdir -p out/data; touch code .env out/a out/data/b out/data/c kept.log
         git init -q; git add -f kept.log; {COMMIT}; touch untracked mine.swp; mkfifo pipe
         echo '*.swp' > ../ignore; git config core.excludesFile \"$PWD/../ignore\""
    ));
    let spec = site.freeze();
    assert_eq!(agent(&site.tree(&spec), true, FILES), ".gitignore code kept.log untracked\n");
    let ignored = Omission::Ignored;
    assert_eq!(
        left_out(&spec),
        [("pipe", Omission::Special), (".env", ignored), ("mine.swp", ignored), ("out", ignored)]
    );
    assert_eq!((spec.files, spec.commit.unwrap() + "\n"), (4, sh(&site.project, "git rev-parse HEAD")));

    let source = Workspace { include: vec![".env".into(), "out/data/b".into()], ..site.source() };
    let tree = site.tree(&site.workspaces.freeze(org(), &source, &site.roots()).unwrap());
    assert_eq!(agent(&tree, true, FILES), ".env .gitignore code kept.log out/data/b untracked\n");
}

#[test]
fn a_small_change_stores_only_itself_and_running_tasks_keep_their_own() {
    let site = Site::new("mkdir d e; for n in $(seq 50); do echo $n > d/$n; done; echo 1 > e/a; echo 1 > f");
    let first = site.freeze();
    sh(&site.project, "touch d/1");
    assert_eq!((site.freeze().snapshot, site.stored("layers").len()), (first.snapshot, 1));

    sh(&site.project, "echo changed > d/1; rm -r d/2 e f; mkdir f; echo 2 > f/b");
    for overlay in [true, false] {
        assert_eq!(agent(&site.task(), overlay, LISTING), sh(&site.project, LISTING));
    }
    let mut counts: Vec<_> = site.stored("layers").iter().map(|layer| sh(layer, "find . -type f | wc -l")).collect();
    counts.sort();
    assert_eq!(counts, ["2\n", "52\n"]);
    assert_eq!(agent(&site.tree(&first), true, "cat d/1 d/2 e/a"), "1\n2\n1\n");
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen() {
    let site = Site::new("echo 000 > a");
    let (file, mut seen) = (site.project.join("a"), std::collections::HashSet::new());
    let time = file.metadata().unwrap().modified().unwrap();
    for number in 100..130 {
        fs::write(&file, format!("{number}\n")).unwrap();
        fs::File::open(&file).unwrap().set_modified(time).unwrap();
        assert!(seen.insert(site.freeze().snapshot));
    }
}

#[test]
fn every_kind_of_change_ends_the_cached_answer() {
    let site = Site::new(&format!("mkdir d own; echo 1 > d/a; echo '*' > own/.gitignore; touch own/x; {COMMIT}"));
    let changes = [
        "echo 2 > d/a",
        "touch new",
        "touch d/new",
        "chmod +x d/a",
        "echo .gitignore > own/.gitignore",
        "echo new > .git/info/exclude",
        "git add -f new",
        "git commit -qm second",
        "git branch team/one",
        "git branch team/two",
    ];
    for change in changes {
        // The cache answers once the files have settled, and then it no longer rewrites itself.
        let cache = || site.stored("sources").first().map(|source| sh(source, "stat -c %i%y seen"));
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
        let before = loop {
            let (was, spec) = (cache(), site.freeze());
            if was == cache() {
                break spec;
            }
            assert!(std::time::Instant::now() < deadline);
        };
        sh(&site.project, change);
        assert_ne!(site.freeze().snapshot, before.snapshot, "{change}");
    }
}

#[test]
fn git_works_inside_with_nothing_of_the_users_configuration() {
    let site = Site::new(&format!(
        "echo 1 > a; echo 1 > b; {COMMIT}; git tag -am one v1; git checkout -qb topic; echo 2 > a; git commit -qam second
         echo hunter2 > a; git stash -q; git remote add origin https://me:hunter2@example.com/r; echo hunter2 > .git/hooks/pre-commit
         git worktree add -qb linked ../linked; echo staged > b; git add b; echo edited > a"
    ));
    let look = "git status --short --branch; git log --format=%H%s; git diff; git diff main --stat; git describe";
    for (folder, overlay) in [("project", true), ("project", false), ("linked", true)] {
        let folder = site.root.path().join(folder);
        let spec =
            site.workspaces.freeze(org(), &Workspace::local_copy(folder.to_str().unwrap()), &site.roots()).unwrap();
        let tree = site.tree(&spec);
        assert_eq!(agent(&tree, overlay, look), sh(&folder, look));
        let all = agent(
            &tree,
            overlay,
            "git fsck --no-dangling; git cat-file --batch-all-objects --batch; grep -r hunter2 .git || true",
        );
        assert!(!all.contains("hunter2"));
        agent(&tree, overlay, "echo 3 > c; git add c; git commit -qm third");
        assert_eq!(changed(&tree), ["c"]);
    }
    sh(&site.project, "git commit -qam later; git gc -q; git checkout -q --detach");
    assert_eq!(agent(&site.task(), true, &format!("git fsck --no-dangling; {look}")), sh(&site.project, look));
}

#[test]
fn a_subfolder_has_git_without_the_rest_of_its_repository() {
    let mut site = Site::new(&format!(
        "mkdir app; echo 1 > app/a; echo hunter2 > other; printf '*.log\n/app/out\n' > .gitignore; {COMMIT}
         echo 2 > app/a; touch app/x.log app/out"
    ));
    site.project.push("app");
    let tree = site.task();
    assert_eq!(agent(&tree, true, "git fsck; ls; git status --short; git log --oneline | wc -l"), "a\n M a\n1\n");
    let work = "echo 3 > a; touch y.log out; git commit -qam next; git cat-file --batch-all-objects --batch";
    assert!(!agent(&tree, true, work).contains("hunter2"));
    assert_eq!(apply(&tree.diff().unwrap(), &site.project).unwrap(), [Path::new("a")]);
    assert_eq!(sh(&site.project, "cat a"), "3\n");
}

#[test]
fn empty_shallow_and_sha256_repositories_work() {
    let origin =
        format!("mkdir ../o; cd ../o; echo 1 > a; {COMMIT}; echo 2 > a; git commit -qam second; cd ../project");
    let scripts = [
        "git init -q; echo 1 > a".to_owned(),
        format!("{origin}; git clone -q --depth 1 file://$PWD/../o ."),
        format!("git init -q --object-format=sha256; echo 1 > a; {COMMIT}; git update-index --split-index"),
    ];
    for script in scripts {
        let (site, look) = (Site::new(&script), "git status --short; git log --all --format=%H");
        assert_eq!(agent(&site.task(), true, look), sh(&site.project, look), "{script}");
    }
}

#[test]
fn a_long_history_is_cut() {
    for branch in ["main", "other"] {
        let site = Site::new(&format!("echo 1 > a; {COMMIT}; {}", long_history(branch)));
        let look = format!("git fsck; git rev-parse --is-shallow-repository; git rev-list --count {branch}");
        assert_eq!(agent(&site.task(), true, &look), "true\n1000\n");
    }
}

#[test]
fn a_folder_that_the_repository_around_it_ignores_is_taken_whole() {
    let site = Site::new("echo 1 > a; cd ..; git init -q; echo '*' > .gitignore");
    assert_eq!(agent(&site.task(), true, "ls -A"), "a\n");
}

#[test]
fn only_the_roots_are_open_and_never_the_data_folder() {
    let site = Site::new("echo 1 > a; mkdir ../outside; ln -s ../outside out");
    let workspaces = Workspaces::open(&site.project.join(".remit")).unwrap();
    let freeze = |path: &str| {
        let source = Workspace::local_copy(site.project.join(path).to_str().unwrap());
        workspaces.freeze(org(), &source, std::slice::from_ref(&site.project))
    };
    for path in ["..", "out", "out/missing", "../missing", ".remit", ".remit/workspaces"] {
        assert_eq!(freeze(path).unwrap_err().code, Code::Forbidden, "{path}");
    }
    assert!(freeze("a").unwrap_err().message.ends_with("is not a folder"));
    let spec = freeze(".").unwrap();
    assert_eq!((spec.files, left_out(&spec)), (2, vec![(".remit", Omission::DataFolder)]));
}

#[test]
fn guidance_follows_links_only_inside_the_snapshot() {
    let cases = [
        ("printf '\\357\\273\\277one\\r\\n' > AGENTS.md; echo two > CLAUDE.md", Some(("AGENTS.md", "one\n"))),
        ("mkdir docs; echo two > docs/x; ln -s docs/x CLAUDE.md", Some(("CLAUDE.md", "two\n"))),
        ("echo secret > ../x; ln -s ../x AGENTS.md; ln -s $PWD/../x CLAUDE.md", None),
        ("echo secret > ../x; ln -s .. up; ln -s up/x AGENTS.md; ln -s CLAUDE.md CLAUDE.md", None),
    ];
    for (script, expected) in cases {
        let site = Site::new(script);
        let found = site.workspaces.guidance(org(), &site.freeze()).unwrap();
        assert_eq!(found.as_ref().map(|(name, text)| (&**name, &**text)), expected);
    }
    let site = Site::new("seq 100000 > AGENTS.md");
    let (_, text) = site.workspaces.guidance(org(), &site.freeze()).unwrap().unwrap();
    assert!(text.len() < 33 << 10 && text.ends_with("for the rest.]"));
}

#[test]
fn a_git_folder_that_points_outside_the_roots_is_refused_unless_that_repository_names_it() {
    let site = Site::new(&format!(
        "echo private > a; {COMMIT}; git worktree add -qb linked ../roots/linked; git clone -q . ../origin
         git -c protocol.file.allow=always submodule add -q ../origin roots/module
         cd ../roots; mkdir file link; echo 'gitdir: ../../project/.git' > file/.git; ln -s ../../project/.git link/.git
         git init -q common; echo ../../../project/.git > common/.git/commondir"
    ));
    let roots = [site.root.path().join("roots"), site.project.join("roots")];
    let freeze = |folder: PathBuf| {
        let copy = Workspace::local_copy(folder.to_str().unwrap());
        let kind = remit_core::workspace::WorkspaceKind::GitRepository;
        let clone = Workspace { kind, url: copy.path.clone(), ..Workspace::default() };
        [copy, clone].map(|workspace| site.workspaces.freeze(org(), &workspace, &roots))
    };
    for taken in ["file", "link", "common"].into_iter().flat_map(|name| freeze(roots[0].join(name))) {
        assert!(taken.unwrap_err().message.contains("leads to a repository outside"));
    }
    for taken in [roots[0].join("linked"), roots[1].join("module")].into_iter().flat_map(freeze) {
        assert!(taken.unwrap().commit.is_some());
    }
}

#[test]
fn what_the_user_takes_back_leaves_the_next_tasks_git() {
    let (stage, unstage) = ("echo hunter2 > .env; git add -f .env", "git rm -q --cached .env");
    let (commit, amend) = (format!("{stage}; git commit -qm oops"), "git commit -q --amend --allow-empty -m fine");
    let cases = [
        ("", stage.to_owned(), unstage.to_owned()),
        ("", commit.clone(), format!("{unstage}; {amend}")),
        ("", commit.clone(), "git reset -q HEAD^; git reflog expire --expire=now --all; git gc -q --prune=now".into()),
        ("", format!("git checkout -qb side; {commit}; git checkout -q main"), "git branch -qD side".into()),
        ("", "git tag -am hunter2 v1".into(), "git tag -d v1".into()),
        ("app", commit.clone(), format!("{unstage}; {amend}")),
    ];
    for (folder, slip, mend) in cases {
        let mut site = Site::new(&format!("mkdir app; echo 1 > app/a; echo .env > .gitignore; {COMMIT}"));
        site.project.push(folder);
        site.freeze();
        for (script, is_there) in [(&slip, true), (&mend, false)] {
            sh(&site.project, script);
            let all = agent(&site.task(), true, "git fsck --no-dangling; git cat-file --batch-all-objects --batch");
            assert_eq!(all.contains("hunter2"), is_there, "{script}");
        }
    }
}

#[test]
fn ordinary_work_on_a_long_history_only_adds_packs() {
    let site = Site::new(
        r"git init -qb main; for n in $(seq 1010); do
            printf 'commit refs/heads/main\ncommitter T <t@example.com> %s +0000\ndata 0\nM 644 inline a\ndata <<E\n%s\nE\n' $n $n
          done | git fast-import --quiet; git reset -q --hard; git tag -am one v1",
    );
    let packs = || {
        site.freeze();
        sh(&site.stored("sources")[0], "stat -c '%n %y' .git/objects/pack/*.pack")
    };
    let first = packs();
    for work in ["echo x > a; git add a", "git commit -qm x", "git checkout -qb side; echo y > a; git commit -qam y"] {
        sh(&site.project, work);
        assert!(packs().contains(&first), "{work}");
    }
    assert_eq!(agent(&site.task(), true, "git fsck --no-dangling; git show HEAD^:a"), "x\n");
}
