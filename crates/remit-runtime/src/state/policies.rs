//! An organisation's policy versions, with the built-in ones beneath them.

use remit_core::{Error, Result, label::Author, policy::BUILT_IN, publication::PolicyVersion};
use remit_store::{PolicyRow, Tx};

pub(crate) fn version(tx: &mut Tx, name: &str, number: Option<u32>) -> Result<PolicyVersion> {
    let found = tx.policy(name, number)?.map(view).or_else(|| built_in(name));
    found.filter(|found| number.is_none_or(|number| number == found.version)).ok_or_else(|| match number {
        Some(number) => Error::not_found("policy version", format!("{name} {number}")),
        None => Error::not_found("policy", name),
    })
}

pub(crate) fn exists(tx: &mut Tx, name: &str) -> Result<bool> {
    Ok(built_in(name).is_some() || tx.policy(name, None)?.is_some())
}

/// A built-in policy is version 0 of its name, so an organisation can publish over it and revert to it.
pub(crate) fn built_in(name: &str) -> Option<PolicyVersion> {
    let (name, yaml) = BUILT_IN.iter().find(|(known, _)| *known == name)?;
    let (name, yaml, summary) = (name.to_string(), yaml.to_string(), "Built in".to_owned());
    Some(PolicyVersion { name, version: 0, yaml, summary, author: Author::platform(), created_at: None })
}

pub(crate) fn view(PolicyRow { name, version, yaml, summary, author, created_at }: PolicyRow) -> PolicyVersion {
    PolicyVersion { name, version, yaml, summary, author, created_at: Some(created_at) }
}
