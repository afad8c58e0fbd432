//! The link between agents and the controller, on pods that have the label and no rights.
#![cfg(test)]

mod address;
mod blocked;
mod freshness;
mod kinds;
mod rollouts;
mod support;
mod trust;
mod twins;
