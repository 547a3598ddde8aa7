//! The only ways out of a sandbox: ports on its own loopback whose connections are handed to the server.

use serde::{Deserialize, Serialize};
use tokio::io::DuplexStream;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Door {
    /// The HTTP proxy that the usual variables name.
    Proxy,
    /// The `/internal` plane.
    Internal,
}

pub trait Doors: Send + Sync {
    /// Takes one connection. It is called on the runtime and must not block. Dropping the stream closes it.
    fn open(&self, door: Door, stream: DuplexStream);
}

impl Door {
    /// Above the ephemeral range, and clear of the ports that development servers like.
    pub fn port(self) -> u16 {
        match self {
            Self::Proxy => 61080,
            Self::Internal => 61081,
        }
    }

    /// The door's address as programs in the sandbox see it.
    pub fn url(self) -> String {
        format!("http://127.0.0.1:{}", self.port())
    }
}

pub(crate) fn proxy_variables() -> Vec<(String, String)> {
    let proxy = Door::Proxy.url();
    let variables = [("http_proxy", &*proxy), ("https_proxy", &proxy), ("no_proxy", "localhost,127.0.0.1,::1")];
    let both_cases =
        variables.into_iter().flat_map(|(name, value)| [(name.into(), value), (name.to_uppercase(), value)]);
    both_cases.chain([("NODE_USE_ENV_PROXY".into(), "1")]).map(|(name, value)| (name, value.into())).collect()
}
