//! Each organisation's rate of requests, as this process sees it.

use std::{collections::HashMap, sync::Mutex, time::Instant};

use remit_core::{Code, Error, Result, id::OrgId};
use remit_store::OrgRow;

use crate::lock;

/// For each organisation, how many requests it has left, and when that was so.
#[derive(Default)]
pub(crate) struct Allowances(Mutex<HashMap<OrgId, (f64, Instant)>>);

impl Allowances {
    /// Counts one request, or refuses it.
    pub(crate) fn spend(&self, org: &OrgRow) -> Result<()> {
        let limit = org.limits.requests_per_minute as f64;
        let mut all = lock(&self.0);
        let now = Instant::now();
        let (left, since) = all.entry(org.id).or_insert((limit, now));
        (*left, *since) = ((*left + (now - *since).as_secs_f64() * limit / 60.0).min(limit), now);
        if *left >= 1.0 {
            *left -= 1.0;
            return Ok(());
        }
        let wait = ((1.0 - *left) * 60.0 / limit).ceil() as u64;
        let message = format!("the organisation is at its requests_per_minute of {limit}. Try again in {wait} s");
        Err(Error::new(Code::RateLimited, message)
            .with("limit", "requests_per_minute")
            .with("retry_after_seconds", wait))
    }
}
