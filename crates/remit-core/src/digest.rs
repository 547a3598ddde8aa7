//! Digests, and the canonical form of JSON that they are taken over.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};
use sha2::{Digest as _, Sha256};
use utoipa::ToSchema;

use crate::id::in_hex;

/// 256 bits, in hex.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, ToSchema)]
#[schema(value_type = String)]
pub struct Digest(#[serde(with = "hex")] pub [u8; 32]);

impl Digest {
    pub fn sha256(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// SHA-256 of the value's RFC 8785 form, which any language can reproduce.
    pub fn of_json(value: &impl Serialize) -> Self {
        Self::sha256(canonical(value))
    }

    /// Without the key, not even a one-word text can be guessed from its digest.
    pub fn keyed(key: &[u8; 32], bytes: &[u8]) -> Self {
        Self(blake3::keyed_hash(key, bytes).into())
    }
}

pub fn canonical(value: &impl Serialize) -> Vec<u8> {
    let bytes = match serde_json::to_value(value) {
        Ok(plain) if is_canonical(&plain) => serde_json::to_vec(&plain),
        _ => serde_json_canonicalizer::to_vec(value),
    };
    bytes.expect("Remit's types have string keys and finite numbers")
}

/// Whether ordinary JSON, which is several times quicker to write, is already what RFC 8785 asks for.
fn is_canonical(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_i64().is_some_and(|number| number.unsigned_abs() <= 1 << 53),
        Value::Array(items) => items.iter().all(is_canonical),
        Value::Object(fields) => are_canonical(fields),
        _ => true,
    }
}

pub(crate) fn are_canonical(fields: &Map<String, Value>) -> bool {
    fields.keys().is_sorted() && fields.iter().all(|(key, value)| key.is_ascii() && is_canonical(value))
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        in_hex("", &self.0, |text| to.serialize_str(text))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        in_hex("", &self.0, |text| f.write_str(text))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn the_quick_form_is_the_canonical_one() {
        let text: String = (0..0x2030).chain([0xffff, 0x1f600]).filter_map(char::from_u32).collect();
        let limit = 1_i64 << 53;
        let numbers = [json!(-limit), json!(limit), json!(limit + 1), json!(u64::MAX), json!(1.0), json!(1e21)];
        let keys = [json!({"b": null, "a\n": true, "": [], "B": {}}), json!({"\u{ffff}": 1, "\u{1f600}": 2})];
        for value in numbers.into_iter().chain(keys).chain([json!(text)]) {
            let value = json!({"z": [value], "a": 0});
            assert_eq!(super::canonical(&value), serde_json_canonicalizer::to_vec(&value).unwrap(), "{value}");
        }
    }
}
