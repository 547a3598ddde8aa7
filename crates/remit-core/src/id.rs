//! Typed ids: a prefix and 128 bits in hex. The high bits are the time, so ids sort by creation.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Error;

pub trait Id: Copy + fmt::Display + FromStr<Err = Error> {
    fn from_bits(bits: u128) -> Self;
    fn bits(self) -> u128;
}

/// A step writes some fifty ids, and `{:032x}` is slow.
fn write_id(f: &mut fmt::Formatter<'_>, prefix: &str, bits: u128) -> fmt::Result {
    let mut digits = [0; 32];
    hex::encode_to_slice(bits.to_be_bytes(), &mut digits).map_err(|_| fmt::Error)?;
    f.write_str(prefix)?;
    f.write_str(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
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
                write_id(f, $prefix, self.0)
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
                to.collect_str(self)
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
