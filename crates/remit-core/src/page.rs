//! Keyset paging.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Result, input};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `after` for the next page. Null on the last one.
    pub next_cursor: Option<String>,
}

impl<T> Page<T> {
    /// `items` was read with one row more than `limit`, which shows whether another page follows.
    pub fn new(mut items: Vec<T>, limit: u32, cursor: impl Fn(&T) -> String) -> Self {
        let more = items.len() > limit as usize;
        items.truncate(limit as usize);
        let next_cursor = items.last().filter(|_| more).map(cursor);
        Self { items, next_cursor }
    }

    pub fn try_map<U>(self, convert: impl FnMut(T) -> Result<U>) -> Result<Page<U>> {
        Ok(Page { items: self.items.into_iter().map(convert).collect::<Result<_>>()?, next_cursor: self.next_cursor })
    }
}

/// Where a page starts, and how long it is.
#[derive(Clone, Debug)]
pub struct Paging {
    pub limit: u32,
    pub after: Option<String>,
}

impl Paging {
    pub const MAX: u32 = 1000;

    pub fn new(limit: Option<u32>, after: Option<String>) -> Result<Self> {
        let limit = limit.unwrap_or(100);
        input::in_range("limit", limit, 1..=Self::MAX)?;
        let after = after.filter(|after| !after.is_empty());
        after.iter().try_for_each(|after| input::line("after", after, 512))?;
        Ok(Self { limit, after })
    }

    /// The cursor of a list that is numbered from 1.
    pub fn position(&self) -> Result<u64> {
        let position = self.after.as_deref().map_or(Ok(0), str::parse::<i64>).ok().and_then(|n| n.try_into().ok());
        position.ok_or_else(|| Error::invalid("after", "must be a position: a whole number from 0"))
    }
}
