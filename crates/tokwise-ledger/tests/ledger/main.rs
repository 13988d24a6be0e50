//! One suite for both stores, and what only a file can suffer.

mod file;
mod keeping;
mod released;
#[cfg(unix)]
mod server;
mod suite;
mod writer;

use tokwise::savings::{Baseline, Run, ToolCall};
use tokwise_ledger::Entry;

/// A call that nets this many tokens.
fn call(source: &str, tool: &str, net: i64) -> Entry {
    let saving = Run::new(0).saving(ToolCall::new((10_008 + net) as u64, 10_000, 0), Baseline::FullFile);
    Entry::call(source, tool, "chars", Baseline::FullFile, saving)
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    while !condition() {
        assert!(started.elapsed().as_secs() < 60, "it never happened");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

#[test]
fn the_suite_holds_on_sqlite() {
    for (name, case) in suite::CASES {
        println!("{name}");
        case(tempfile::tempdir().unwrap().path().join("new/ledger.db").to_str().unwrap());
    }
}

#[test]
fn a_name_tells_ledgers_apart_and_never_holds_a_password() {
    let name = |location| tokwise_ledger::Ledger::at(location).map(|ledger| ledger.name().to_owned());
    assert_eq!(
        name("postgres://u:secret@db.invalid/?sslmode=require&dbname=a&password=secret").unwrap(),
        "postgres://u@db.invalid/?dbname=a"
    );
    for misspelled in ["postgres:/u:secret@db.invalid/a", "host=db.invalid Password = secret"] {
        assert!(!name(misspelled).unwrap_err().to_string().contains("secret"));
    }
}

#[test]
#[cfg(unix)]
fn the_suite_holds_on_postgresql() {
    let Some(server) = server::Server::start() else { return };
    for (name, case) in suite::CASES {
        println!("{name}");
        case(&server.new_database(name));
    }
    let url = server.new_database("newer");
    tokwise_ledger::Ledger::at(&url).unwrap().savings(&Default::default()).unwrap();
    // Reading made no table.
    server.sql("newer", "CREATE TABLE tokwise_schema (); DROP TABLE tokwise_schema");
    tokwise_ledger::Ledger::at(&url).unwrap().append(&[]).unwrap();
    server.sql("newer", "UPDATE tokwise_schema SET version = 99");
    let newer = tokwise_ledger::Ledger::at(&url).unwrap();
    for error in [newer.append(&[call("a", "t", 1)]).unwrap_err(), newer.savings(&Default::default()).unwrap_err()] {
        assert!(error.to_string().contains("newer release"), "{error}");
    }
}

#[test]
#[cfg(unix)]
fn postgresql_can_be_used_inside_a_tokio_task() {
    let Some(server) = server::Server::start() else { return };
    let url = server.new_database("tasks");
    let task = async move {
        let ledger = tokwise_ledger::Ledger::at(url).unwrap();
        ledger.append(&[call("a", "t", 1)]).unwrap();
        ledger.savings(&Default::default()).unwrap().modelled.calls
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!(runtime.block_on(runtime.spawn(task)).unwrap(), 1);
}
