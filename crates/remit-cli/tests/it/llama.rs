//! Nothing scripted: a real model on llama-server, which `scripts/full/llama.sh` starts.

use std::{
    fs,
    process::{Command, Stdio},
};

use crate::{Dialect, REMIT};

#[test]
#[ignore = "make test-full"]
fn full_llama_completes_a_run_with_a_real_tool_call_in_each_dialect() {
    let url = std::env::var("REMIT_TEST_LLAMA").expect("run scripts/full/llama.sh");
    for dialect in Dialect::ALL {
        let home = tempfile::tempdir().unwrap();
        let config = format!(
            "[providers.llama]\ndialect = '{dialect}'\nbase_url = '{url}/v1'\n\
             [models.'llama/tiny']\ncontext = 8192\nmax_output = 64\nusd_per_mtok = {{ input = '1', output = '5' }}"
        );
        fs::write(home.path().join("remit.toml"), config).unwrap();
        fs::create_dir(home.path().join("project")).unwrap();
        fs::write(home.path().join("project/safe.txt"), "code 4711\n").unwrap();
        let ran = Command::new(REMIT)
            .args(["run", "Read safe.txt and tell me the code.", "--workspace", "project", "--max-usd", "0.1"])
            .args(["--data", "data", "--config", "remit.toml"])
            .current_dir(home.path())
            .env_clear()
            .env("HOME", home.path())
            .env("PATH", "/usr/bin:/bin")
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let shown = String::from_utf8_lossy_owned([ran.stdout, ran.stderr].concat());
        assert!(ran.status.success(), "{dialect}:\n{shown}");
        // The code is in the file alone, so the model has it only if the call really ran.
        for expected in ["llama/tiny", "allowed Read", "The code is 4711", "Cost: $0.00"] {
            assert!(shown.contains(expected), "{dialect}: no {expected:?} in:\n{shown}");
        }
        assert!(!shown.contains("Cost: $0.00 "), "{dialect}: nothing was metered:\n{shown}");
    }
}
