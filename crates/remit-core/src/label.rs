//! The only text that the ledger takes.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A name or phrase from the program or an operator's configuration, never from a task or a model.
// Outside this crate it is made from a literal, taken from a spec, a policy or an author, or deserialised. The last is
// for what Remit has stored or sent, and never for a request.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String)]
pub struct Label(Cow<'static, str>);

impl Label {
    pub const fn new(literal: &'static str) -> Self {
        Self(Cow::Borrowed(literal))
    }

    pub(crate) fn configured(text: impl Into<String>) -> Self {
        Self(Cow::Owned(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Who did something: a member's or token's name, or the id of the task or trigger that acted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Author(pub String);

impl Author {
    pub fn platform() -> Self {
        Self("remit".to_owned())
    }
}
