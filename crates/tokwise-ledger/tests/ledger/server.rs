//! A real PostgreSQL on a free loopback port.

use std::io::Write;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Server {
    programs: PathBuf,
    folder: tempfile::TempDir,
    port: u16,
}

impl Server {
    /// `None` where PostgreSQL is not installed, which is said on stderr.
    pub fn start() -> Option<Self> {
        let debian = std::fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .flatten()
            .map(|version| version.path().join("bin"));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let programs = debian
            .chain(std::env::split_paths(&path))
            .find(|folder| ["initdb", "postgres", "psql"].iter().all(|name| folder.join(name).exists()));
        let Some(programs) = programs else {
            assert!(std::env::var_os("CI").is_none(), "CI must have PostgreSQL");
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            // This is written past the test harness, which would hide it.
            drop(writeln!(std::io::stderr(), "skipped: {test}, since PostgreSQL is not installed"));
            return None;
        };
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { programs, folder: tempfile::tempdir().unwrap(), port };
        if server.folder.path().metadata().unwrap().uid() == 0 {
            chown(server.folder.path(), Some(NOBODY), None).unwrap();
        }
        server.run("initdb", &["-D", "data", "-U", "tokwise", "-A", "trust", "-E", "UTF8", "--no-sync"]);
        let options = format!("-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off");
        server.run("pg_ctl", &["-D", "data", "-l", "log", "-o", &options, "start"]);
        Some(server)
    }

    fn run(&self, program: &str, arguments: &[&str]) {
        let mut command = Command::new(self.programs.join(program));
        command.args(arguments).env_clear().current_dir(&self.folder).uid(self.folder.path().metadata().unwrap().uid());
        let output = command.output().unwrap();
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    }

    fn url(&self, database: &str) -> String {
        format!("postgres://tokwise@127.0.0.1:{}/{database}", self.port)
    }

    pub fn sql(&self, database: &str, statement: &str) {
        self.run("psql", &["-c", statement, &self.url(database)]);
    }

    pub fn new_database(&self, name: &str) -> String {
        self.new_database_in(name, "UTF8")
    }

    pub fn new_database_in(&self, name: &str, encoding: &str) -> String {
        self.sql("postgres", &format!("CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0"));
        self.url(name)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.run("pg_ctl", &["-D", "data", "-m", "immediate", "stop"]);
    }
}
