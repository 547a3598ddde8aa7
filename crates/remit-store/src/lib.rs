//! Remit's records on SQLite or PostgreSQL, with sealed content and blobs.
