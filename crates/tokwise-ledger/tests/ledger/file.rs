use std::path::Path;

use rusqlite::Connection;
use tokwise_ledger::Ledger;
#[cfg(unix)]
use tokwise_ledger::Query;

use crate::call;

fn append(path: &Path) -> Result<u64, String> {
    Ledger::at(path)
        .unwrap()
        .append(&[call("a", "t", 1)])
        .map_err(|error| error.to_string().replace(path.to_str().unwrap(), "PATH"))
}

#[test]
fn a_file_that_is_not_ours_to_write_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let [newer, foreign, text, read_only] =
        ["newer", "foreign", "text", "read-only"].map(|name| folder.path().join(name));
    append(&newer).and(append(&read_only)).unwrap();
    Connection::open(&newer).unwrap().execute_batch("PRAGMA user_version = 99").unwrap();
    Connection::open(&foreign).unwrap().execute_batch("CREATE TABLE mine (x)").unwrap();
    std::fs::write(&text, "Dear diary, ".repeat(20)).unwrap();
    // Permissions do not bind root, but this byte of the header makes any user's SQLite open the file read-only.
    let mut bytes = std::fs::read(&read_only).unwrap();
    bytes[18] = 3;
    std::fs::write(&read_only, bytes).unwrap();

    let causes = [
        (newer, "version 99, from a newer release"),
        (foreign, "another program's"),
        (text, "not a database"),
        (read_only, "readonly database"),
    ];
    for (path, cause) in causes {
        let before = std::fs::read(&path).unwrap();
        let error = append(&path).unwrap_err();
        assert!(error.starts_with("ledger PATH: ") && error.contains(cause), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}

#[test]
fn entries_cannot_be_changed_and_only_the_owner_reads_them() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ledger.db");
    append(&path).unwrap();
    for statement in ["DELETE FROM calls", "UPDATE calls SET after_tokens = 0"] {
        assert!(
            Connection::open(&path).unwrap().execute(statement, []).unwrap_err().to_string().contains("append-only")
        );
    }
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o600);
}

#[test]
#[cfg(unix)]
fn a_ledger_that_is_deleted_while_open_is_made_anew() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Ledger::at(folder.path().join("data/ledger.db")).unwrap();
    ledger.append(&[call("a", "t", 1)]).unwrap();
    std::fs::remove_dir_all(folder.path().join("data")).unwrap();
    ledger.append(&[call("a", "t", 2)]).unwrap();
    assert_eq!(ledger.savings(&Query::default()).unwrap().modelled.net_tokens, 2);
}
