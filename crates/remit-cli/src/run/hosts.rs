//! `--allow-host`. Only a policy opens the network, so the flag makes one that differs in nothing else.

use remit_core::{Error, Result, policy::Policy, yaml::from_yaml};
use serde_json::{Value, json};

/// `yaml` with `hosts` added to its `network.allow`.
pub(super) fn allow(yaml: &str, hosts: &[String]) -> Result<String> {
    let mut policy: Value = from_yaml(yaml)?;
    let allowed = &mut policy["network"]["allow"];
    let mut all = match allowed.take() {
        Value::Array(list) => list,
        Value::Null => Vec::new(),
        one => vec![one],
    };
    for host in hosts.iter().flat_map(|list| list.split(',')).map(str::trim) {
        if Policy::parse(&json!({"default": "deny", "network": {"allow": host}}).to_string()).is_err() {
            let problem = format!("{host:?} must be a host such as example.com, *.example.com or example.com:8080");
            return Err(Error::invalid("--allow-host", problem));
        }
        all.push(host.into());
    }
    *allowed = all.into();
    // JSON is YAML too.
    Ok(format!("{policy:#}\n"))
}
