//! The library, as its callers meet it.

mod added_tools;
mod agent;
mod auto;
mod bodies;
mod budget;
mod catalogue;
mod chain;
mod dialects;
mod families;
mod fit;
mod framing;
mod gauge;
mod hosted_bodies;
mod hosts;
mod keeping;
mod marks;
mod notes;
mod pieces;
mod price;
mod promise;
mod provider;
mod prune;
mod reading;
mod released;
mod repeats;
mod retries;
mod savings;
mod steering;
mod stored;
mod stores;
mod totals;
mod untouched;
mod usage;
mod user;
mod watch;
mod window;
mod working_set;

/// Seeded, so that a failure repeats.
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
