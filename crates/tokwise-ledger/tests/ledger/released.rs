//! The ledgers and spools that each release wrote still open whole.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use tokwise::prune::Options;
use tokwise::watch::Watcher;
use tokwise::{Api, Request, Tokwise};
use tokwise_ledger::{By, Entry, Ledger, Query};

use crate::call;

fn releases() -> Vec<PathBuf> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures");
    let releases: Vec<_> = fixtures.read_dir().unwrap().map(|release| release.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases
}

fn read_json(path: PathBuf) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Objects may have gained fields since. Everything else must be equal.
fn assert_covers(now: &Value, released: &Value, place: &str) {
    match released {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| assert_covers(&now[key], field, &format!("{place}/{key}")));
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{place}");
            items.iter().enumerate().for_each(|(n, item)| assert_covers(&now[n], item, &format!("{place}/{n}")));
        }
        _ => assert_eq!(now, released, "{place}"),
    }
}

fn assert_sums_as_the_release_did(ledger: &Ledger, sums: PathBuf) {
    for (by, released) in read_json(sums).as_object().unwrap() {
        let mut query = Query::default();
        query.by = Some(by.parse().unwrap());
        assert_covers(&json!(ledger.savings(&query).unwrap()), released, by);
    }
}

/// The default threshold finds nothing to clear in these requests, so only their stored records can.
fn assert_knows_its_conversations(ledger: &Ledger, release: &Path) {
    let watcher = Watcher::new(Tokwise::new(), Options::threshold()).with_store(Arc::new(ledger.clone()));
    for api in Api::ALL.iter().filter(|api| release.join(api.name()).exists()) {
        let body = std::fs::read(release.join(api.name()).join("request.json")).unwrap();
        let outgoing = watcher.send(&Request::parse(&body).unwrap(), jiff::Timestamp::now()).unwrap();
        assert_eq!(outgoing.pending.cleared_results(), 1, "{api}");
    }
}

/// The number of requests in each session.
fn sessions(ledger: &Ledger) -> Vec<(Option<String>, i128)> {
    let mut query = Query::default();
    query.by = Some(By::Session);
    ledger.savings(&query).unwrap().measured_rows.into_iter().map(|row| (row.key, row.sums.requests)).collect()
}

fn assert_reads_whole(ledger: &Ledger, release: &Path) {
    assert_sums_as_the_release_did(ledger, release.join("ledger-sums.json"));
    let requests = ledger.savings(&Query::default()).unwrap().measured.requests;
    assert_eq!(sessions(ledger).iter().map(|(_, requests)| requests).sum::<i128>(), requests);
}

fn request_in(session: &str) -> Entry {
    Entry::unreported_request(Api::Anthropic, None).in_session(session)
}

fn assert_opens_whole(ledger: &Ledger, release: &Path) {
    assert_reads_whole(ledger, release);
    assert_knows_its_conversations(ledger, release);
    // It has been migrated by now.
    assert_reads_whole(ledger, release);
    assert_eq!(ledger.append(&[call("a", "t", 1), request_in("new")]).unwrap(), 2);
    assert!(sessions(ledger).contains(&(Some("new".into()), 1)));
}

#[test]
fn a_released_sqlite_ledger_is_summed_and_imported_untouched_also_where_it_is_read_only() {
    for release in releases() {
        let writable = std::fs::read(release.join("ledger.db")).unwrap();
        // Permissions do not bind root, but this byte of the header makes any user's SQLite open the file read-only.
        let mut read_only = writable.clone();
        read_only[18] = 3;
        for bytes in [writable, read_only] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("ledger.db");
            std::fs::write(&path, &bytes).unwrap();
            assert_reads_whole(&Ledger::at(&path).unwrap(), &release);

            let copy = Ledger::at(folder.path().join("copy.db")).unwrap();
            copy.import(&path).unwrap();
            assert_reads_whole(&copy, &release);
            assert!(std::fs::read(&path).unwrap() == bytes, "reading has changed the file");
        }
    }
}

#[test]
#[cfg(unix)]
fn a_released_postgresql_ledger_is_read_by_any_role_and_migrated_only_by_its_owner() {
    let Some(server) = crate::server::Server::start() else { return };
    let release = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/27308b1");
    let url = server.new_database("team");
    server.sql("team", &std::fs::read_to_string(release.join("postgres.sql")).unwrap());
    server.sql(
        "team",
        "CREATE ROLE reader LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader; \
         CREATE ROLE member LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO member",
    );
    let [owner, reader, member] =
        ["tokwise@", "reader@", "member@"].map(|role| Ledger::at(url.replace("tokwise@", role)).unwrap());
    assert_reads_whole(&reader, &release);
    assert_reads_whole(&owner, &release);
    assert_eq!(sessions(&reader), [(None, 4)]);

    // This fails only if the owner's reading has left the tables as they were.
    let error = member.append(&[request_in("new")]).unwrap_err().to_string();
    assert!(error.contains("as the role that owns them"), "{error}");
    owner.append(&[]).unwrap();
    member.append(&[request_in("new")]).unwrap();
    assert_eq!(sessions(&reader), [(None, 4), (Some("new".into()), 1)]);
}

#[test]
fn a_released_sqlite_ledger_opens_whole() {
    for release in releases() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::copy(release.join("ledger.db"), folder.path().join("ledger.db")).unwrap();
        assert_opens_whole(&Ledger::at(folder.path().join("ledger.db")).unwrap(), &release);
    }
}

#[test]
#[cfg(unix)]
fn a_released_postgresql_ledger_opens_whole() {
    let Some(server) = crate::server::Server::start() else { return };
    for (n, release) in releases().iter().enumerate() {
        let name = format!("released_{n}");
        let url = server.new_database(&name);
        server.sql(&name, &std::fs::read_to_string(release.join("postgres.sql")).unwrap());
        assert_opens_whole(&Ledger::at(url).unwrap(), release);
    }
}

#[test]
#[cfg(unix)]
fn a_released_spool_is_found_and_booked_whole() {
    let Some(server) = crate::server::Server::start() else { return };
    let file_of = |ledger: &Ledger| format!("spool-{:016x}.db", xxhash_rust::xxh3::xxh3_64(ledger.name().as_bytes()));
    for (n, release) in releases().iter().enumerate() {
        // The release's server had another port, so the file's name is checked apart from its content.
        let spool = read_json(release.join("spool-name.json"));
        assert_eq!(file_of(&Ledger::at(spool["ledger"].as_str().unwrap()).unwrap()), spool["file"]);

        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::at(server.new_database(&format!("spooled_{n}"))).unwrap();
        std::fs::copy(release.join("spool.db"), folder.path().join(file_of(&ledger))).unwrap();
        let _writer = tokwise_ledger::Writer::start(ledger.clone(), Some(folder.path().into()), |_| ());
        crate::wait_until(|| ledger.savings(&Query::default()).unwrap().modelled.calls == 1);
        assert_sums_as_the_release_did(&ledger, release.join("spool-sums.json"));
    }
}
