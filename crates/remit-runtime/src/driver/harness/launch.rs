//! Starting each kind of harness, with everything switched off that would act without a call.
//!
//! Its history is under the sandbox's home, which outlasts parking, is no part of the diff, and is erased with the task.

use std::sync::Arc;

use futures_util::FutureExt;
use remit_core::{
    Error, Result,
    harness::{Harness, KnownHarness},
    reserve::DEFAULT_OUTPUT,
    spec::RunSpec,
    task::MAX_TEXT,
    transcript::clip,
};
use remit_models::facade::Note;
use remit_sandbox::{Door, Sandbox};
use remit_store::Tx;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use super::{Process, brief::brief};
use crate::{
    Remit,
    driver::{egress, site::Site},
    lock, programs, prompt,
    retry::persist,
    state::{Run, harness, transcript},
};

const STATE: &str = "/home/agent/.remit";
const INSTRUCTIONS: &str = "/tmp/remit/instructions.md";
const CATALOGUE: &str = "/tmp/remit/models.json";
/// Longer than any wait that the facade makes a client sit through.
const DAY_MS: u64 = 86_400_000;
const MAX_CATALOGUE: usize = 16 << 20;
const LAST_WORDS: usize = 2_000;
/// Each of these reaches out, runs something unasked, or offers a tool that the gate does not know.
const CODEX_FEATURES_OFF: &str = "apps plugins remote_plugin hooks multi_agent goals sleep_tool image_generation tool_suggest \
    browser_use computer_use code_mode code_mode_host shell_snapshot skill_mcp_dependency_install fast_mode \
    enable_request_compression unbounded_connection_retries daemon_auto_start incremental_tools \
    tool_search_always_defer_mcp_tools api_key_model_discovery workspace_dependencies";

type Variables = Vec<(String, String)>;

/// The inner error is the harness's own, and ends the task.
pub(super) async fn start(remit: &Remit, run: &Arc<Run>, site: &Site) -> Result<Result<(Process, Vec<Note>)>> {
    let (task, spec) = (run.task, &run.spec);
    let look = async {
        let sandbox = site.sandbox().await?;
        let pattern = match spec.harness {
            Harness::Named(KnownHarness::ClaudeCode) => "claude/projects/*/*.jsonl",
            Harness::Named(_) => "codex/sessions/*/*/*/*.jsonl",
            Harness::Own(_) => "task",
        };
        let found =
            output(&sandbox, &words(["sh", "-c", &format!("ls {STATE}/{pattern} 2>/dev/null; true")]), &[]).await?;
        Ok((sandbox, !found.is_empty()))
    };
    let (sandbox, has_history) = match look.await {
        Ok(found) => found,
        Err(error) => return Ok(Err(error)),
    };
    let read = move |tx: &mut Tx| {
        let said = &tx.task(task)?.transcript;
        let (text, first) = (said.text, if has_history { said.heard } else { 0 });
        let text = tx.text_at(task, Some(text))?.unwrap_or_default();
        Ok((text, first > 0, brief(transcript::read(tx, task, first, u32::MAX)?, first > 0), harness::notes(tx, task)?))
    };
    let (text, resumed, brief, notes) = persist(remit, || remit.store.read(run.org, read)).await?;
    Ok(spawn(run, site, sandbox, (text, brief), resumed).await.map(|process| (process, notes)))
}

async fn spawn(
    run: &Run,
    site: &Site,
    sandbox: Arc<Sandbox>,
    (text, brief): (String, String),
    resumed: bool,
) -> Result<Process> {
    let spec = &run.spec;
    let (plane, requests, token) = site.entrance.serve(spec.clone());
    // Where the policy names the usual loopback address, that goes to the proxy. This one reaches the door as well.
    let host = if run.gate.policy().names_host("127.0.0.1") { "0.0.0.0" } else { "127.0.0.1" };
    let url = format!("http://{host}:{}/internal", Door::Internal.port());
    let mut env: Variables = egress::environment(run)?;
    env.retain(|(name, _)| name.eq_ignore_ascii_case("no_proxy"));
    env.iter_mut().for_each(|(_, direct)| *direct = format!("{host},{direct}"));
    env.extend(variables([
        ("REMIT_MODEL", spec.model.name()),
        ("REMIT_DIALECT", spec.model.dialect.as_str()),
        ("REMIT_TASK_ID", &run.task.to_string()),
        ("REMIT_INTERNAL_URL", &url),
        ("REMIT_INTERNAL_TOKEN", &token),
        ("REMIT_INSTRUCTIONS_FILE", INSTRUCTIONS),
        ("REMIT_STATE", STATE),
        ("ANTHROPIC_BASE_URL", &url),
        ("ANTHROPIC_API_KEY", &token),
        ("OPENAI_BASE_URL", &format!("{url}/v1")),
        ("OPENAI_API_KEY", &token),
    ]));
    env.extend(variables([("REMIT_TASK", &*text)]).filter(|_| text.len() <= programs::MAX_VARIABLE));
    env.extend(variables([("REMIT_RESUMED", "1")]).filter(|_| resumed));
    let instructions = prompt::for_harness(spec);
    sandbox.put_file(INSTRUCTIONS, instructions.as_bytes()).await?;
    sandbox.put_file(&format!("{STATE}/task"), run.task.to_string().as_bytes()).await?;
    let argv = match &spec.harness {
        Harness::Own(own) => own.command.clone(),
        Harness::Named(KnownHarness::ClaudeCode) => claude_code(spec, (&url, &token), resumed, &mut env),
        Harness::Named(_) => codex(spec, &sandbox, (&url, &instructions), resumed, &mut env).await?,
    };
    let remit_sandbox::Process { mut stdin, stdout, stderr, exit } = sandbox.spawn(&argv, &env).await?;
    // Claude Code takes a prompt that starts with a slash for a command of its own.
    let is_command = spec.harness.is(KnownHarness::ClaudeCode) && brief.trim_start().starts_with(['/', '!']);
    let brief = if is_command { format!("The user says: {brief}") } else { brief };
    // These go on while the driver is busy, so that a full pipe never stalls the harness.
    tokio::spawn(async move { stdin.write_all(brief.as_bytes()).await });
    let (stdout, stderr) = (tokio::spawn(tail(stdout, MAX_TEXT)), tokio::spawn(tail(stderr, LAST_WORDS)));
    let (told, own) = (plane.plane.clone(), matches!(spec.harness, Harness::Own(_)));
    let exit = async move {
        let status = exit.wait().await.map_err(|error| format!("the harness could not run: {error}"))?;
        let ((output, cut), (errors, _)) = (stdout.await.unwrap_or_default(), stderr.await.unwrap_or_default());
        match lock(&told.result).take().filter(|_| own) {
            _ if status != 0 => {
                Err(format!("the harness exited with status {status}. {errors}\n{}", clip(&output, LAST_WORDS)))
            }
            Some(result) => Ok(result),
            None if cut => Err(format!("the harness wrote a result of more than {MAX_TEXT} bytes")),
            None => Ok(output),
        }
    };
    Ok(Process { requests, exit: exit.boxed(), plane })
}

fn claude_code(spec: &RunSpec, (url, token): (&str, &str), resumed: bool, env: &mut Variables) -> Vec<String> {
    let [day, tool_ms, output, context] = [
        DAY_MS,
        spec.limits.tool_timeout_ms,
        DEFAULT_OUTPUT.min(spec.model.max_output).into(),
        spec.model.context.into(),
    ]
    .map(|number| number.to_string());
    let off = "NONESSENTIAL_TRAFFIC EXPERIMENTAL_BETAS NONSTREAMING_FALLBACK BACKGROUND_TASKS ATTACHMENTS CLAUDE_MDS \
        AUTO_MEMORY GIT_INSTRUCTIONS";
    env.extend(off.split(' ').map(|name| (format!("CLAUDE_CODE_DISABLE_{name}"), "1".to_owned())));
    env.extend(variables([
        ("CLAUDE_CONFIG_DIR", &*format!("{STATE}/claude")),
        ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", &output),
        ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", &context),
        // The gate takes each command to start in the workspace.
        ("CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR", "1"),
        ("BASH_DEFAULT_TIMEOUT_MS", &tool_ms),
        ("BASH_MAX_TIMEOUT_MS", &tool_ms),
        ("API_TIMEOUT_MS", &day),
        ("CLAUDE_STREAM_IDLE_TIMEOUT_MS", &day),
        ("MCP_TOOL_TIMEOUT", &day),
        ("ENABLE_TOOL_SEARCH", "false"),
        ("IS_SANDBOX", "1"),
    ]));
    let tools: Vec<_> =
        ["Bash", "Read", "Write", "Edit"].into_iter().filter(|name| spec.tool(name).is_some()).collect();
    let server = json!({"type": "http", "url": format!("{url}/mcp"), "headers": {"x-api-key": token}});
    let mut argv = words([
        &*programs::path(spec),
        "--print",
        "--model",
        spec.model.name(),
        "--permission-mode=bypassPermissions",
        // A repository's settings could hold hooks and servers, which run without a call.
        "--setting-sources=",
        "--disable-slash-commands",
        "--strict-mcp-config",
        &format!("--mcp-config={}", json!({"mcpServers": {"remit": server}})),
        &format!("--tools={}", tools.join(",")),
        "--append-system-prompt-file",
        INSTRUCTIONS,
    ]);
    argv.extend(resumed.then(|| "--continue".to_owned()));
    argv
}

async fn codex(
    spec: &RunSpec,
    sandbox: &Sandbox,
    (url, instructions): (&str, &str),
    resumed: bool,
    env: &mut Variables,
) -> Result<Vec<String>> {
    let (program, name, home) = (programs::path(spec), spec.model.name(), format!("{STATE}/codex"));
    env.extend(variables([("CODEX_HOME", &*home)]));
    let settings = format!("{home}/config.toml");
    sandbox.put_file(&settings, b"").await?;

    // Only its catalogue can switch off the mode in which a script makes the calls.
    let known = output(sandbox, &words([&*program, "debug", "models", "--bundled"]), env).await?;
    let known: Value = serde_json::from_str(&known).unwrap_or_default();
    let known = known["models"].as_array().map_or(&[][..], Vec::as_slice);
    let model = known.iter().find(|model| model["slug"] == name);
    let model = model.or(known.iter().find(|model| model["tool_mode"].is_null())).or(known.first());
    let mut model =
        model.and_then(Value::as_object).cloned().ok_or_else(|| Error::invalid("harness", "Codex lists no models"))?;
    let context =
        model.get("context_window").and_then(Value::as_u64).unwrap_or(u64::MAX).min(spec.model.context.into());
    let ours = json!({
        "slug": name, "tool_mode": "direct", "context_window": context, "apply_patch_tool_type": "freeform", "upgrade": null,
        "use_responses_lite": false, "supports_search_tool": false, "experimental_supported_tools": [],
        "multi_agent_version": null, "supports_reasoning_effort_updates": false, "supports_image_detail_original": false,
    });
    model.extend(ours.as_object().cloned().unwrap_or_default());
    sandbox.put_file(CATALOGUE, json!({"models": [model]}).to_string().as_bytes()).await?;

    let config = json!({
        "model": name,
        "model_provider": "remit",
        "model_catalog_json": CATALOGUE,
        "developer_instructions": instructions,
        "web_search": "disabled",
        "project_doc_max_bytes": 0,
        "allow_login_shell": false,
        "check_for_update_on_startup": false,
        "analytics": {"enabled": false},
        "tools": {"update_plan": {"enabled": false}, "experimental_request_user_input": {"enabled": false}},
        "skills": {"include_instructions": false},
        "features": Value::from_iter(CODEX_FEATURES_OFF.split(' ').map(|feature| (feature, false))),
        // A trusted repository's settings could hold servers, which run without a call.
        "projects": {"/workspace": {"trust_level": "untrusted"}},
        "model_providers": {"remit": {
            "name": "remit", "base_url": format!("{url}/v1"), "env_key": "OPENAI_API_KEY", "wire_api": "responses",
            "stream_idle_timeout_ms": DAY_MS, "request_max_retries": 0,
        }},
        "mcp_servers": {"remit": {
            "url": format!("{url}/mcp"), "bearer_token_env_var": "OPENAI_API_KEY", "required": true,
            "startup_timeout_sec": 60, "tool_timeout_sec": DAY_MS / 1000,
        }},
    });
    sandbox.put_file(&settings, toml::to_string(&config).map_err(Error::internal)?.as_bytes()).await?;
    let mut argv = words([&*program, "exec", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]);
    argv.extend(if resumed { words(["resume", "--last", "-"]) } else { words(["-"]) });
    Ok(argv)
}

/// What a short command prints.
async fn output(sandbox: &Sandbox, argv: &[String], env: &[(String, String)]) -> Result<String> {
    let remit_sandbox::Process { stdout, stderr, exit, .. } = sandbox.spawn(argv, env).await?;
    let all = async { tokio::join!(exit.wait(), tail(stdout, MAX_CATALOGUE), tail(stderr, LAST_WORDS)) };
    let all = tokio::time::timeout(std::time::Duration::from_secs(120), all).await;
    let (status, (output, _), (errors, _)) =
        all.map_err(|_| Error::invalid("harness", format!("{} hangs", argv[0])))?;
    if status? == 0 { Ok(output) } else { Err(Error::invalid("harness", format!("{} failed: {errors}", argv[0]))) }
}

/// The last `most` bytes of a pipe, and whether it had more.
async fn tail(mut pipe: DuplexStream, most: usize) -> (String, bool) {
    let (mut kept, mut all) = (Vec::new(), 0);
    while let Ok(read @ 1..) = pipe.read_buf(&mut kept).await {
        all += read;
        if kept.len() > 2 * most {
            kept.drain(..kept.len() - most);
        }
    }
    (String::from_utf8_lossy(&kept[kept.len().saturating_sub(most)..]).trim_end().to_owned(), all > most)
}

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).into()
}

fn variables<const N: usize>(pairs: [(&str, &str); N]) -> impl Iterator<Item = (String, String)> + use<N> {
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into_iter()
}
