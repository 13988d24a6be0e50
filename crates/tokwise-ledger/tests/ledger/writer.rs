//! The background writer loses nothing to a ledger that is locked, moved or choosy, and counts what it cannot keep.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rusqlite::Connection;
use tokwise_ledger::{Ledger, Query, Writer};

use crate::{call, wait_until};

/// Books a call of each of these sources and ends. Returns the warnings.
fn run(ledger: &Ledger, spool: &Path, sources: &[&str]) -> String {
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let gathered = warnings.clone();
    let warn = move |text: &str| gathered.lock().unwrap().push(text.to_owned());
    let writer = Writer::start(ledger.clone(), Some(spool.into()), warn);
    sources.iter().for_each(|source| writer.book(call(source, "t", 1)));
    writer.finish();
    warnings.lock().unwrap().join("\n")
}

fn calls(path: impl Into<PathBuf>) -> i128 {
    Ledger::at(path.into()).unwrap().savings(&Query::default()).unwrap().modelled.calls
}

fn sources(ledger: &Ledger) -> Vec<String> {
    let mut query = Query::default();
    query.by = "source".parse().ok();
    ledger.savings(&query).unwrap().modelled_rows.into_iter().filter_map(|row| row.key).collect()
}

#[test]
fn entries_for_a_locked_file_wait_in_the_spool_for_the_next_run() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ledger.db");
    let ledger = Ledger::at(&path).unwrap();
    assert_eq!(run(&ledger, folder.path(), &["a"]), "");

    let lock = Connection::open(&path).unwrap();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    let warnings = run(&ledger, folder.path(), &["b", "c"]);
    assert!(
        warnings.contains("database is locked") && warnings.contains("2 entries are left in the spool"),
        "{warnings}"
    );
    assert_eq!(Writer::left_in_spools(&ledger, Some(folder.path().into())), 2);

    drop(lock);
    assert_eq!(run(&ledger, folder.path(), &[]), "");
    assert_eq!(sources(&ledger), ["a", "b", "c"]);
}

#[test]
fn entries_that_nothing_can_keep_are_counted() {
    let folder = tempfile::tempdir().unwrap();
    let not_a_folder = folder.path().join("file");
    std::fs::write(&not_a_folder, "").unwrap();
    let warnings = run(&Ledger::at(folder.path()).unwrap(), &not_a_folder, &["a", "b", "c"]);
    assert!(warnings.ends_with("3 entries are lost"), "{warnings}");
}

#[test]
fn an_idle_writer_leaves_a_whole_ledger_in_one_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ledger.db");
    let writer = Writer::start(Ledger::at(&path).unwrap(), Some(folder.path().into()), |_| ());
    writer.book(call("a", "t", 1));
    wait_until(|| calls(&path) == 1 && folder.path().read_dir().unwrap().count() == 1);

    std::fs::copy(&path, folder.path().join("copy.db")).unwrap();
    assert_eq!(calls(folder.path().join("copy.db")), 1);
}

#[test]
#[cfg(unix)]
fn a_file_that_is_moved_while_two_have_it_open_takes_its_entries_along() {
    let folder = tempfile::tempdir().unwrap();
    let [path, archive] = ["ledger.db", "archive.db"].map(|name| folder.path().join(name));
    let ledgers = [Ledger::at(&path).unwrap(), Ledger::at(&path).unwrap()];
    let book =
        |times| ledgers.iter().cycle().take(times).for_each(|ledger| _ = ledger.append(&[call("a", "t", 1)]).unwrap());
    book(5);
    std::fs::rename(&path, &archive).unwrap();
    book(3);
    drop(ledgers);
    assert_eq!((calls(archive), calls(path)), (5, 3));
}

#[test]
#[cfg(unix)]
fn a_backup_that_takes_the_place_of_an_open_file_stays_whole() {
    let folder = tempfile::tempdir().unwrap();
    let [path, backup] = ["ledger.db", "backup.db"].map(|name| folder.path().join(name));
    Ledger::at(&backup).unwrap().append(&(0..600).map(|_| call("old", "t", 1)).collect::<Vec<_>>()).unwrap();
    let ledgers = [Ledger::at(&path).unwrap(), Ledger::at(&path).unwrap()];
    let book = || ledgers.iter().for_each(|ledger| _ = ledger.append(&[call("new", "t", 1)]).unwrap());
    book();
    std::fs::rename(&backup, &path).unwrap();
    book();
    drop(ledgers);
    assert_eq!(calls(path), 602);
}

#[test]
fn an_entry_is_set_aside_once_however_many_processes_try_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ledger.db");
    let ledger = Ledger::at(&path).unwrap();
    ledger.append(&[]).unwrap();
    let choosy = "CREATE TRIGGER choosy BEFORE INSERT ON calls BEGIN SELECT RAISE(ABORT, 'not today'); END";
    Connection::open(&path).unwrap().execute_batch(choosy).unwrap();
    let warnings = run(&ledger, folder.path(), &["a", "b"]);
    assert!(warnings.contains("not today") && warnings.contains("2 entries are refused"), "{warnings}");

    for _ in 0..3 {
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| run(&ledger, folder.path(), &[]))));
    }
    assert_eq!(Writer::left_in_spools(&ledger, Some(folder.path().into())), 2);
}

#[test]
#[cfg(unix)]
fn an_entry_that_postgresql_refuses_holds_up_no_other_and_is_not_lost() {
    let Some(server) = crate::server::Server::start() else { return };
    let folder = tempfile::tempdir().unwrap();
    let ledger = Ledger::at(server.new_database_in("latin", "LATIN1")).unwrap();
    ledger.append(&[]).unwrap();
    server.sql("latin", "ALTER TABLE tokwise_calls ADD CONSTRAINT choosy CHECK (source <> 'banned')");

    let start = || Writer::start(ledger.clone(), Some(folder.path().into()), |_| ());
    let writer = start();
    ["Łukasz", "banned", "plain"].iter().for_each(|source| writer.book(call(source, "t", 1)));
    wait_until(|| writer.refused() == 1 && sources(&ledger) == ["U+0141ukasz", "plain"]);
    drop(writer);

    server.sql("latin", "ALTER TABLE tokwise_calls DROP CONSTRAINT choosy");
    let _writer = start();
    wait_until(|| sources(&ledger) == ["U+0141ukasz", "banned", "plain"]);
}

#[test]
#[cfg(unix)]
fn an_entry_that_a_policy_on_rows_refuses_holds_up_no_other() {
    let Some(server) = crate::server::Server::start() else { return };
    let folder = tempfile::tempdir().unwrap();
    let url = server.new_database("guarded");
    Ledger::at(&url).unwrap().append(&[]).unwrap();
    server.sql(
        "guarded",
        "CREATE ROLE member LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO member; \
         ALTER TABLE tokwise_calls ENABLE ROW LEVEL SECURITY; \
         CREATE POLICY choosy ON tokwise_calls USING (true) WITH CHECK (source <> 'banned')",
    );
    let ledger = Ledger::at(url.replace("tokwise@", "member@")).unwrap();
    let writer = Writer::start(ledger.clone(), Some(folder.path().into()), |_| ());
    ["banned", "plain"].iter().for_each(|source| writer.book(call(source, "t", 1)));
    wait_until(|| writer.refused() == 1 && sources(&ledger) == ["plain"]);
}
