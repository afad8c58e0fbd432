//! The real program on loopback, with no cluster.
#![cfg(test)]

mod address;
mod client;
mod lifecycle;
mod limits;
mod restores;
mod reviews;
mod webhook;
