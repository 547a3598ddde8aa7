//! Typed ids: a prefix and 128 bits in hex. The high bits are the time, so ids sort by creation.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Error;

pub trait Id: Copy + fmt::Display + FromStr<Err = Error> {
    fn from_bits(bits: u128) -> Self;
    fn bits(self) -> u128;
}

/// Lends `bytes` in hex after `prefix`. A step writes some fifty ids and digests, so none is given memory of its own.
pub(crate) fn in_hex<T>(prefix: &str, bytes: &[u8], write: impl FnOnce(&str) -> T) -> T {
    let text = &mut [0; 64][..prefix.len() + 2 * bytes.len()];
    text[..prefix.len()].copy_from_slice(prefix.as_bytes());
    hex::encode_to_slice(bytes, &mut text[prefix.len()..]).expect("two digits for each byte");
    write(str::from_utf8(text).expect("hex is ASCII"))
}

macro_rules! ids {
    ($($name:ident $prefix:literal $noun:literal,)+) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
        #[schema(value_type = String)]
        pub struct $name(u128);

        impl Id for $name {
            fn from_bits(bits: u128) -> Self {
                Self(bits)
            }

            fn bits(self) -> u128 {
                self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                in_hex($prefix, &self.0.to_be_bytes(), |text| f.write_str(text))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        /// Text that is no id names nothing, so it is "not found" like any other unknown id.
        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                let digits = text.strip_prefix($prefix).filter(|digits| digits.len() == 32);
                let bits = digits.and_then(|digits| u128::from_str_radix(digits, 16).ok());
                bits.map(Self).ok_or_else(|| Error::not_found($noun, text))
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                in_hex($prefix, &self.0.to_be_bytes(), |text| to.serialize_str(text))
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}

ids! {
    OrgId "org_" "organisation",
    MemberId "mem_" "member",
    TokenId "tok_" "token",
    AuditId "aud_" "audit entry",
    AgentId "agt_" "agent",
    TaskId "tsk_" "task",
    CallId "call_" "tool call",
    ApprovalId "apr_" "approval",
    DeliverableId "dlv_" "deliverable",
    WorkspaceId "wsp_" "workspace",
    TriggerId "trg_" "trigger",
    FireId "fir_" "fire",
    DeliveryId "msg_" "delivery",
    ProcessId "prc_" "process",
    ConnectionId "con_" "connection",
}
