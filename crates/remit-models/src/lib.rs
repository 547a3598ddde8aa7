//! Calling language models, and knowing what a call can cost and did cost.
//!
//! [`Models`] turns a name into a frozen spec and makes calls. A [`Conversation`] holds a transcript in one
//! vendor's dialect and quotes its worst case. [`sse::Events`] and [`Decoder`] read and meter a reply without
//! knowing where its bytes come from.

mod call;
mod catalogue;
mod config;
mod conversation;
mod decoder;
mod dialect;
mod draft;
pub mod facade;
mod failure;
mod media;
pub mod meter;
mod models;
mod ollama;
mod provider;
pub mod sse;

pub use catalogue::Catalogue;
pub use config::{ModelConfig, ProviderConfig};
pub use conversation::Conversation;
pub use decoder::{Completion, Decoder};
pub use draft::Stop;
pub use failure::{Failure, Retry};
pub use meter::Billed;
pub use models::{ModelInfo, Models, PriceInfo};
