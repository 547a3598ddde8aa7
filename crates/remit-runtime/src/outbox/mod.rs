//! Sending the deliveries that `state::outbox` leaves.

mod message;
mod pulls;
mod send;
