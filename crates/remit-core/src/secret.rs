//! Credentials, in types that do not print.

use std::fmt;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Result, input};

/// It serialises in the clear, to be sealed or sent to its own server, so no reply type may hold one.
#[derive(Clone, PartialEq, Eq, Serialize, ToSchema)]
#[schema(value_type = String, format = Password)]
pub struct Secret(String);

impl Secret {
    /// Space around a token is the newline of the file that it was kept in.
    pub fn new(text: &str) -> Self {
        Self(text.trim().to_owned())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether it can stand in a header.
    pub fn check(&self, field: &str) -> Result<()> {
        input::line(field, &self.0, 16 << 10)?;
        if self.0.is_ascii() { Ok(()) } else { Err(Error::invalid(field, "must be ASCII")) }
    }

    /// `text` without this secret, for servers that quote what they were sent. A very short one would match by chance.
    pub fn scrub(&self, text: &str) -> String {
        if self.0.len() < 8 { text.to_owned() } else { text.replace(&self.0, "[secret]") }
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        // Serde's own message would quote the value.
        let text = String::deserialize(from).map_err(|_| serde::de::Error::custom("must be a string"))?;
        Ok(Self::new(text.trim_start_matches('\u{feff}')))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

/// The value of an `Authorization` header for HTTP Basic.
pub fn basic(username: &str, password: &str) -> Secret {
    Secret(format!("Basic {}", STANDARD.encode(format!("{username}:{password}"))))
}
