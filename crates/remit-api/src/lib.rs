//! Remit's HTTP planes and their OpenAPI document.
