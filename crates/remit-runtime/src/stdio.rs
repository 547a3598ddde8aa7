//! An MCP server of a capability bundle, running in a sandbox.

use std::time::Duration;

use remit_connect::mcp::Session;
use remit_core::{capability::StdioServer, mcp::McpTool, task::decode_files};
use remit_sandbox::{Exit, Process, Sandbox, last_words};

/// How long a server that has failed gets to finish saying why.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Dropping it kills the server.
pub(crate) struct Running {
    pub(crate) session: Session,
    _exit: Exit,
}

impl Running {
    /// The error says why it did not start, in the server's own words too.
    pub(crate) async fn start(sandbox: &Sandbox, server: &StdioServer) -> Result<Self, String> {
        let spawn = async {
            for (name, bytes) in decode_files(&server.files)? {
                sandbox.put_file(&format!("/tmp/mcp/{}/{name}", server.name), &bytes).await?;
            }
            sandbox.spawn(&server.command, &server.env.clone().into_iter().collect::<Vec<_>>()).await
        };
        let Process { stdin, stdout, stderr, exit } = spawn.await.map_err(|error| error.message)?;
        let said = tokio::spawn(last_words(Some(stderr)));
        let problem = match Session::over_streams(stdout, stdin).await {
            Ok(session) => return Ok(Self { session, _exit: exit }),
            Err(problem) => problem,
        };
        let problem = match tokio::time::timeout(LAST_WORDS, exit.wait()).await {
            Ok(Ok(status)) if status != 0 => format!("it ended with status {status}"),
            Ok(Err(error)) => error.message,
            _ => problem.to_string(),
        };
        let said = tokio::time::timeout(LAST_WORDS, said).await.ok().and_then(Result::ok).unwrap_or_default();
        Err(format!("the server {} did not start: {problem}\n{said}", server.name).trim_end().to_owned())
    }

    pub(crate) async fn tools(&self) -> Result<Vec<McpTool>, String> {
        self.session.tools().await.map(|tools| tools.to_vec()).map_err(|problem| problem.to_string())
    }
}
