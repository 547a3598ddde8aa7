//! Reading one field of a request, and refusing a feature whose cost has no bound.

use remit_core::{Code, Error, Result, transcript::clip};
use serde::Deserialize;
use serde_json::value::RawValue;

pub(super) fn read<'a, T: Deserialize<'a>>(field: &str, raw: &'a RawValue) -> Result<T> {
    serde_json::from_str(raw.get()).map_err(|cause| Error::invalid(field, cause))
}

pub(super) fn unless(bounded: bool, feature: &str) -> Result<()> {
    let refusal =
        || format!("Remit does not pass on {}: it cannot bound its cost or judge its calls", clip(feature, 100));
    if bounded { Ok(()) } else { Err(Error::new(Code::InvalidInput, refusal())) }
}
