//! Values on their way into and out of either database.

use jiff::Timestamp;
use remit_core::{
    Error, Micros, Result,
    error::Doing,
    id::{self, Id},
};
use serde::{Serialize, de::DeserializeOwned};

#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
pub(crate) enum Value {
    Null,
    Int(i64),
    Text(String),
    Bytes(Vec<u8>),
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { vec![$($crate::db::Value::from($value)),*] };
}
pub(crate) use params;

pub(crate) fn json(document: &impl Serialize) -> String {
    // Room for most rows, which would otherwise grow three times each.
    let mut text = Vec::with_capacity(1024);
    serde_json::to_writer(&mut text, document).expect("a row is plain data");
    String::from_utf8(text).expect("JSON is text")
}

macro_rules! convert {
    ($($from:ty => |$value:ident| $into:expr,)+) => {$(
        impl From<$from> for Value {
            fn from($value: $from) -> Self {
                $into
            }
        }
    )+};
}

convert! {
    i64 => |n| Self::Int(n),
    u64 => |n| Self::Int(n.min(i64::MAX as u64) as i64),
    u32 => |n| Self::Int(n.into()),
    Micros => |amount| Self::Int(amount.0),
    Timestamp => |time| Self::Int(time.as_microsecond()),
    // PostgreSQL text cannot hold NUL. Nothing stored has one, so a look-up that does must simply find nothing.
    &str => |text| Self::Text(text.replace('\0', "\u{fffd}")),
    String => |text| if text.contains('\0') { text.as_str().into() } else { Self::Text(text) },
    Vec<u8> => |bytes| Self::Bytes(bytes),
}

macro_rules! convert_ids {
    ($($name:ident),+) => { convert! { $(id::$name => |id| Self::Text(id.to_string()),)+ } };
}

convert_ids!(
    OrgId,
    MemberId,
    TokenId,
    AuditId,
    AgentId,
    TaskId,
    ApprovalId,
    DeliverableId,
    ProcessId,
    ConnectionId,
    WorkspaceId
);
convert_ids!(TriggerId, FireId, DeliveryId);

impl Value {
    pub(crate) fn optional(value: Option<impl Into<Self>>) -> Self {
        value.map_or(Self::Null, Into::into)
    }

    pub(super) fn size(&self) -> usize {
        match self {
            Self::Null | Self::Int(_) => 0,
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
        }
    }
}

/// Columns are taken in the order that the query names them.
pub(crate) struct Row(std::vec::IntoIter<Value>);

impl Row {
    pub(crate) fn new(values: Vec<Value>) -> Self {
        Self(values.into_iter())
    }

    pub(crate) fn optional<T>(&mut self, take: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if self.0.as_slice().first() == Some(&Value::Null) {
            self.0.next();
            return Ok(None);
        }
        take(self).map(Some)
    }

    pub(crate) fn int(&mut self) -> Result<i64> {
        if let Some(Value::Int(n)) = self.0.next() { Ok(n) } else { Err(mistyped("a number")) }
    }

    pub(crate) fn text(&mut self) -> Result<String> {
        if let Some(Value::Text(text)) = self.0.next() { Ok(text) } else { Err(mistyped("text")) }
    }

    pub(crate) fn bytes(&mut self) -> Result<Vec<u8>> {
        if let Some(Value::Bytes(bytes)) = self.0.next() { Ok(bytes) } else { Err(mistyped("bytes")) }
    }

    pub(crate) fn id<T: Id>(&mut self) -> Result<T> {
        self.text()?.parse().doing("reading a stored id")
    }

    pub(crate) fn time(&mut self) -> Result<Timestamp> {
        Timestamp::from_microsecond(self.int()?).doing("reading a stored time")
    }

    pub(crate) fn document<T: DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_str(&self.text()?).doing("reading a stored row")
    }
}

fn mistyped(wanted: &str) -> Error {
    Error::internal(format!("a stored column does not hold {wanted}"))
}
