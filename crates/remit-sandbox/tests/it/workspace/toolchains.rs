//! What is found, among folders laid out as the version managers lay them out. The command line's tests run real ones.

use remit_core::workspace::Exposed;
use remit_sandbox::workspace::Toolchains;

use super::*;

const HOME: &str = "mkdir ../home; cd ../home
    for v in 3.9.1 3.12.2 3.12.10; do mkdir -p .pyenv/versions/$v/bin .pyenv/versions/$v/lib/python3.x; touch .pyenv/versions/$v/bin/python3; done
    mkdir .pyenv/shims; touch .pyenv/shims/python3; echo 3.9.1 > .pyenv/version
    for v in v20.1.0 v22.3.0; do n=.nvm/versions/node/$v; mkdir -p $n/bin $n/etc $n/lib/node_modules; touch $n/bin/node $n/etc/npmrc; done
    mkdir -p .cargo/bin .cargo/registry .rustup/toolchains .ssh/bin; touch .cargo/credentials.toml .ssh/bin/python3; cd ../project";

/// The folders shown, and `PATH`, with the site's own path left out.
fn found(script: &str) -> (Vec<String>, String, Exposed) {
    let site = Site::new(&format!("{HOME}; {script}"));
    let root = site.root.path().to_str().unwrap();
    let path = format!("{root}/home/.pyenv/shims:{root}/home/.nvm/versions/node/v22.3.0/bin");
    let workspaces =
        site.workspaces.clone().detecting([("HOME".into(), format!("{root}/home")), ("PATH".into(), path)]);
    let exposed = workspaces.freeze(org(), &site.source(), &site.roots()).unwrap().exposed;
    assert!(site.freeze().exposed.is_empty(), "nothing is looked for on a server");
    let short = |path: &str| path.replace(&format!("{root}/home"), "~");
    let folders =
        exposed.folders.iter().map(|shown| format!("{} {} {}", short(&shown.at), shown.access, shown.hidden.join(" ")));
    let mut folders: Vec<_> = folders.map(|line| line.trim().to_owned()).collect();
    folders.sort();
    (folders, short(&exposed.path.join(":")), exposed)
}

#[test]
fn the_version_that_a_project_asks_for_is_shown() {
    let cases = [
        ("touch README", ""),
        ("touch setup.py", "~/.pyenv/versions/3.9.1/bin"),
        ("printf '\\357\\273\\277\\r\\n3.12\\r\\n' > .python-version", "~/.pyenv/versions/3.12.10/bin"),
        ("touch setup.py; echo 'python 3.12.2' > .tool-versions", "~/.pyenv/versions/3.12.2/bin"),
        ("touch package.json", "~/.nvm/versions/node/v22.3.0/bin"),
        ("touch package.json; echo v20 > .nvmrc", "~/.nvm/versions/node/v20.1.0/bin"),
    ];
    for (script, path) in cases {
        assert_eq!(found(script).1, path, "{script}");
    }
}

#[test]
fn dependency_folders_are_shown_and_credentials_are_not() {
    let (folders, path, exposed) = found(
        r#"printf 'node_modules\n.env\n' > .gitignore; mkdir -p web/node_modules .venv/bin; touch web/package.json Cargo.toml .env
        echo '*' > .venv/.gitignore; p=$(cd ../home; pwd)/.pyenv/versions/3.12.2/bin; ln -s $p/python3 .venv/bin/python
        echo "home = $p" > .venv/pyvenv.cfg
        printf '[registries.own]\nindex = "sparse+https://example.com/"\ntoken = "hunter2"\n[env]\nKEY = "hunter2"\n' > ../home/.cargo/config.toml"#,
    );
    let expected = [
        "/home/agent/.cargo/registry copy_on_write",
        "/workspace/.venv copy_on_write",
        "/workspace/web/node_modules copy_on_write",
        "~/.cargo/bin read_only",
        "~/.nvm/versions/node/v22.3.0 read_only etc/npmrc",
        "~/.pyenv/versions/3.12.2 read_only",
        "~/.rustup read_only",
    ];
    assert_eq!(folders, expected);
    assert_eq!(path, "/workspace/.venv/bin:~/.nvm/versions/node/v22.3.0/bin:~/.cargo/bin");
    assert_eq!(
        exposed.files["/home/agent/.cargo/config.toml"],
        "[registries.own]\nindex = \"sparse+https://example.com/\"\n"
    );
    assert!(exposed.aliases[0].ends_with("/project"));
}

#[test]
fn dependency_folders_past_the_limit_are_left_out() {
    let (folders, ..) = found(
        "echo node_modules > .gitignore; seq -f p%g/node_modules 501 | xargs mkdir -p; seq -f p%g/a 501 | xargs touch",
    );
    assert_eq!(folders.iter().filter(|folder| folder.contains("/node_modules ")).count(), 500);
}

#[test]
fn a_project_cannot_have_any_other_folder_shown() {
    let (folders, ..) = found(
        r#"h=$(cd ../home; pwd); mkdir -p env/bin; ln -s $h/.ssh/bin/python3 env/bin/python; echo "home = $h/.ssh/bin" > env/pyvenv.cfg
        echo node_modules > .gitignore; ln -s $h/.ssh node_modules; echo ../../.ssh > .python-version"#,
    );
    assert_eq!(folders, [""; 0]);
}

#[test]
fn an_operator_cannot_list_the_data_folder() {
    let site = Site::new("touch .npmrc");
    let showing = |path: &Path| {
        let listed = Toolchains { read_only: vec![path.to_str().unwrap().into()], ..Toolchains::default() };
        site.workspaces.clone().showing(&listed)
    };
    for path in
        [site.root.path(), &site.root.path().join("data/workspaces"), &site.root.path().join("missing"), Path::new(".")]
    {
        assert_eq!(showing(path).unwrap_err().details["field"], "toolchains.read_only");
    }
    let spec = showing(&site.project).unwrap().freeze(org(), &Workspace::default(), &[]).unwrap();
    assert_eq!(spec.exposed.folders[0].hidden, [".npmrc"]);
}
