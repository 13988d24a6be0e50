//! Reads a URL as `psql` does: what it leaves out comes from the `PG…` variables.
//!
//! No error repeats the URL, since it may hold a password.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use crate::Failure;

const EXPECTED: &str = "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded";
const USUAL_PORT: &str = "5432";
/// The settings that choose a database or a schema.
const CHOOSING: [&str; 6] = ["host", "hostaddr", "port", "dbname", "user", "options"];
/// Settings of `psql` that change nothing about where we connect, or how safely.
const WITHOUT_EFFECT: [&str; 3] = ["client_encoding", "fallback_application_name", "sslcompression"];
/// Each setting that a variable may give.
const VARIABLES: [(&str, &str); 17] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

/// The settings of a connection, under libpq's names.
pub(super) struct Settings {
    /// It tells this ledger from any other, and holds no password. The ledger's spool is named after it.
    pub name: String,
    values: BTreeMap<String, String>,
}

/// The parts of a URL, still percent-encoded. A general URL parser takes no list of hosts with ports.
struct Parts<'u> {
    scheme: &'u str,
    user: &'u str,
    password: &'u str,
    hosts: &'u str,
    /// It is empty, or starts with a slash.
    path: &'u str,
    options: Vec<(&'u str, &'u str)>,
}

impl<'u> Parts<'u> {
    fn of(url: &'u str) -> Option<Self> {
        let (scheme, rest) = url.trim().split_once("://")?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        let options: Vec<_> = pairs.map(|pair| pair.split_once('=')).collect::<Option<_>>()?;

        let is_postgres = ["postgres", "postgresql"].iter().any(|name| scheme.eq_ignore_ascii_case(name));
        // An `@` past the host shows a password that was cut in two by a `/`, `?` or `#`.
        let is_cut = path.contains('@') || url.contains('#') || options.iter().any(|(key, _)| key.contains('@'));
        (is_postgres && !is_cut).then_some(Self { scheme, user, password, hosts, path, options })
    }

    /// The hosts and their ports, as two lists with commas.
    fn hosts_and_ports(&self) -> Option<(String, String)> {
        let mut hosts = Vec::new();
        let mut ports = Vec::new();
        for server in self.hosts.split(',') {
            // The colons of an IPv6 address are inside its brackets.
            let (host, port) = server.rsplit_once(':').filter(|_| !server.ends_with(']')).unwrap_or((server, ""));
            if !port.is_empty() && port.parse::<u16>().is_err() {
                return None;
            }
            hosts.push(host.trim_matches(['[', ']']));
            ports.push(port);
        }
        let has_port = ports.iter().any(|port| !port.is_empty());
        Some((hosts.join(","), if has_port { ports.join(",") } else { String::new() }))
    }

    /// The URL with only what chooses the ledger. `inherited` is what the variables add to that.
    fn name(&self, inherited: &[(&str, String)]) -> String {
        let stated = self.options.iter().map(|&(key, value)| (key, value));
        let options = stated.chain(inherited.iter().map(|(key, value)| (*key, value.as_str())));
        let choosing: Vec<_> =
            options.filter(|(key, _)| CHOOSING.contains(key)).map(|(key, value)| format!("{key}={value}")).collect();
        let Self { scheme, user, hosts, path, .. } = self;
        let at = if user.is_empty() { "" } else { "@" };
        let mark = if choosing.is_empty() { "" } else { "?" };
        let name = format!("{scheme}://{user}{at}{hosts}{path}{mark}{}", choosing.join("&"));
        // Two spellings of one URL must find the same spool.
        url::Url::parse(&name).map_or(name, Into::into)
    }
}

impl Settings {
    /// `variable` looks up the environment.
    pub fn read(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, Failure> {
        let parts = Parts::of(url).ok_or(EXPECTED)?;
        let (hosts, ports) = parts.hosts_and_ports().ok_or(EXPECTED)?;
        let database = parts.path.strip_prefix('/').unwrap_or_default();
        let placed = [
            ("user", parts.user),
            ("password", parts.password),
            ("host", &hosts),
            ("port", &ports),
            ("dbname", database),
        ];
        let decoded = |text: &str| percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| EXPECTED);
        let mut values = BTreeMap::new();
        for (key, value) in placed.iter().chain(&parts.options).filter(|(_, value)| !value.is_empty()) {
            values.insert(decoded(key)?, decoded(value)?);
        }

        let unstated = VARIABLES.into_iter().filter(|(key, _)| !values.contains_key(*key));
        let inherited =
            unstated.filter_map(|(key, name)| Some((key, variable(name).filter(|value| !value.is_empty())?)));
        let mut inherited: Vec<_> = inherited.collect();
        values.extend(inherited.iter().map(|(key, value)| (key.to_string(), value.clone())));

        // A variable that leads to the same tables must not change the name, or their spool would not be found.
        inherited.retain(|(key, value)| match *key {
            "port" => value != USUAL_PORT,
            "user" => !values.contains_key("dbname"),
            "options" => value.contains("search_path"),
            _ => true,
        });
        let name = parts.name(&inherited);
        Ok(Self { name, values })
    }

    /// Removes a setting, for the caller to act on.
    pub fn take(&mut self, key: &str) -> Option<String> {
        self.values.remove(key)
    }

    /// Gives a setting a value unless it has one.
    pub fn suggest(&mut self, key: &str, value: &str) {
        self.values.entry(key.into()).or_insert(value.into());
    }

    /// Removes the lists of hosts, addresses and ports, and returns a server for each place in them.
    pub fn take_servers(&mut self) -> Result<Vec<Server>, Failure> {
        let [hosts, addresses, ports] = ["host", "hostaddr", "port"]
            .map(|key| self.take(key).iter().flat_map(|list| list.split(',')).map(String::from).collect::<Vec<_>>());
        let count = hosts.len().max(addresses.len()).max(1);
        if [&hosts, &addresses].iter().any(|list| !list.is_empty() && list.len() != count) {
            return Err("host and hostaddr list different numbers of servers".into());
        }
        if ports.len() > 1 && ports.len() != count {
            return Err("expected one port, or one for each host".into());
        }
        let server = |place: usize| -> Result<Server, Failure> {
            let stated =
                |item: Option<&String>| item.map(|item| item.trim().to_owned()).filter(|item| !item.is_empty());
            let port = stated(ports.get(place).or(ports.first())).unwrap_or(USUAL_PORT.into());
            let address = stated(addresses.get(place)).map(|address| address.parse()).transpose();
            Ok(Server {
                host: stated(hosts.get(place)),
                address: address.map_err(|_| "hostaddr: expected an IP address")?,
                port: port.parse().map_err(|_| "port: expected a number up to 65535")?,
            })
        };
        (0..count).map(server).collect()
    }

    /// The settings that nobody has taken, which are the driver's own.
    pub fn into_config(mut self) -> Result<tokio_postgres::Config, Failure> {
        // The driver tells a primary from a standby only by whether it takes writes.
        if let Some(wanted) = self.values.get_mut("target_session_attrs") {
            *wanted = match wanted.as_str() {
                "primary" => "read-write",
                "standby" => "read-only",
                "prefer-standby" => "any",
                other => other,
            }
            .into();
        }
        self.values.retain(|key, _| !WITHOUT_EFFECT.contains(&key.as_str()));
        // The driver has no GSSAPI, which matters only where it is required.
        self.values.retain(|key, value| key != "gssencmode" || value == "require");
        let quoted =
            |(key, value): (String, String)| format!("{key}='{}'", value.replace('\\', "\\\\").replace('\'', "\\'"));
        Ok(self.values.into_iter().map(quoted).collect::<Vec<_>>().join(" ").parse()?)
    }
}

/// One place to connect to. With neither a host nor an address it is this machine's usual socket.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Server {
    /// A name, or the folder of a socket.
    pub host: Option<String>,
    pub address: Option<std::net::IpAddr>,
    pub port: u16,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str, variables: &[(&str, &str)]) -> Settings {
        let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        Settings::read(url, variable).unwrap()
    }

    fn servers(url: &str, variables: &[(&str, &str)]) -> Vec<String> {
        let servers = read(url, variables).take_servers().unwrap();
        servers.into_iter().map(|server| format!("{} {}", server.host.unwrap_or_default(), server.port)).collect()
    }

    #[test]
    fn servers_come_from_the_url_and_then_from_the_variables() {
        let variables = [("PGHOST", "c,d"), ("PGPORT", "7")];
        assert_eq!(servers("postgres://u@a:1,[::1]:2,b/db", &variables), ["a 1", "::1 2", "b 5432"]);
        assert_eq!(servers("postgres://a,[::1]/db", &variables), ["a 7", "::1 7"]);
        assert_eq!(servers("postgres://u@/db", &variables), ["c 7", "d 7"]);
        assert_eq!(servers("postgres://%2Frun%2Fpg/db", &[]), ["/run/pg 5432"]);
        assert_eq!(servers("postgres://a/db?host=/run/pg&port=3", &[]), ["/run/pg 3"]);
        assert_eq!(servers("postgresql://", &[]), [" 5432"]);
    }

    #[test]
    fn a_password_keeps_its_odd_characters() {
        let config = read("postgres://u:a'b%5C@c+%20d@/db", &[("PGPASSWORD", "other")]).into_config().unwrap();
        assert_eq!(config.get_password(), Some(&b"a'b\\@c+ d"[..]));
    }

    #[test]
    fn the_name_holds_the_variables_that_choose_the_ledger_and_no_others() {
        let variables = [("PGHOST", "h"), ("PGPORT", "5432"), ("PGUSER", "other"), ("PGPASSWORD", "secret")];
        assert_eq!(read("postgres://u@/db", &variables).name, "postgres://u@/db?host=h");
        let same_tables = [("PGUSER", "other"), ("PGOPTIONS", "-c statement_timeout=60000")];
        assert_eq!(read("postgres://a/db", &same_tables).name, "postgres://a/db");
        assert_eq!(read("postgres://a", &same_tables).name, "postgres://a?user=other");
        assert_eq!(
            read("postgres://a/db", &[("PGOPTIONS", "-csearch_path=b")]).name,
            "postgres://a/db?options=-csearch_path=b"
        );
        assert_eq!(read("POSTGRES://u:secret@a/b c", &variables).name, "postgres://u@a/b%20c");
    }
}
