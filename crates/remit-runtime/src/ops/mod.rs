//! What callers can ask of Remit. The API, the console and the command line all come through here.

pub(crate) mod admin;
mod agents;
mod approvals;
mod capabilities;
mod changes;
mod connections;
mod deliverables;
mod deliveries;
mod fork;
mod invoke;
mod log;
pub(crate) mod members;
mod oauth;
mod operator;
mod overview;
mod policies;
mod record;
mod requests;
mod sessions;
mod sign_on;
mod spend;
mod steering;
mod storage;
mod tasks;
pub(crate) mod tokens;
mod tool_results;
mod triggers;
mod workspaces;

use remit_core::{Result, id::OrgId, identity::Right, page::Page};
use remit_store::Tx;

pub use self::{
    deliverables::Download,
    requests::{Answer, Attempt},
    sessions::Session,
    spend::SpendQuery,
    tasks::TranscriptEntry,
};
use crate::{Caller, Remit};

/// A page stops growing once it holds about this much content, and says where the next one starts.
const PAGE_BYTES: usize = 8 << 20;

impl Remit {
    async fn read<T: Send + 'static>(
        &self,
        caller: &Caller,
        work: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.store.read(caller.may(Right::Read)?, work).await
    }

    async fn write<T: Send + 'static>(
        &self,
        caller: &Caller,
        right: Right,
        work: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.change(caller.may(right)?, work).await
    }

    /// Makes the change that a request asks for, and marks its `Idempotency-Key` with it.
    async fn change<T: Send + 'static>(
        &self,
        org: OrgId,
        work: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let ticket = requests::Ticket::current();
        let work = move |tx: &mut Tx| ticket.map_or(Ok(()), |ticket| ticket.apply(tx)).and_then(|()| work(tx));
        self.store.write(org, work).await
    }
}

/// Converts as much of `page` as fits. If some is left over, the next page starts after the last item's `cursor`.
fn fill_page<R, T>(
    page: Page<R>,
    cursor: impl Fn(&T) -> String,
    convert: impl FnMut(R) -> Result<(T, usize)>,
) -> Result<Page<T>> {
    let (items, cut) = fill(page.items, convert)?;
    Ok(Page { next_cursor: if cut { items.last().map(cursor) } else { page.next_cursor }, items })
}

/// Converts `rows` in order until their sizes fill a page. Says whether any were left over.
fn fill<R, T>(rows: Vec<R>, mut convert: impl FnMut(R) -> Result<(T, usize)>) -> Result<(Vec<T>, bool)> {
    let (mut items, mut bytes) = (Vec::new(), 0);
    for row in rows {
        if bytes > PAGE_BYTES {
            return Ok((items, true));
        }
        let (item, size) = convert(row)?;
        bytes += size;
        items.push(item);
    }
    Ok((items, false))
}
