//! The hosts under `network.allow`.

use std::net::Ipv6Addr;

pub struct Host {
    /// A name or an address, `*.` and a domain, or `*`.
    name: String,
    /// Without one, the ports of HTTP and HTTPS.
    port: Option<u16>,
}

impl Host {
    pub fn new(text: &str) -> Result<Self, String> {
        let wrong = || format!("{text:?} must be a host such as example.com, *.example.com or example.com:8080");
        let (name, port) = match text.rsplit_once(':').filter(|(name, _)| !name.contains(':') || name.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().ok().filter(|port| *port > 0).ok_or_else(wrong)?)),
            None => (text, None),
        };
        let name = canonical(name);
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'-' | b'_'))
        };
        let is_domain = name.strip_prefix("*.").unwrap_or(&name).split('.').all(is_label);
        if is_domain || name == "*" || name.parse::<Ipv6Addr>().is_ok() {
            Ok(Self { name, port })
        } else {
            Err(wrong())
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// `host` is canonical.
    pub fn matches(&self, host: &str, port: u16) -> bool {
        self.port.map_or(matches!(port, 80 | 443), |own| own == port)
            && self.name.strip_prefix('*').map_or(self.name == host, |suffix| host.ends_with(suffix))
    }
}

pub fn canonical(host: &str) -> String {
    match host.trim_start_matches('[').trim_end_matches(']').parse::<Ipv6Addr>() {
        Ok(address) => address.to_string(),
        Err(_) => host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase(),
    }
}
