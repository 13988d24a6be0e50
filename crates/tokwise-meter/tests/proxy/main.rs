//! The proxy against a mock upstream in this process. Both ends speak plain HTTP/1.1, so that a test sees every byte.

mod books;
mod budgets;
mod hosts;
mod order;
mod pings;
mod rig;
mod routes;
mod streams;
mod wire;
