//! From a URL to a pool of connections.

use std::path::PathBuf;
use std::pin::Pin;
use std::time::Duration;

use deadpool_postgres::{ConfigConnectImpl, Connect, Manager, ManagerConfig, Pool};
use tokio::task::JoinHandle;
use tokio_postgres::config::{LoadBalanceHosts, SslMode};
use tokio_postgres::{Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::passfile::{self, Login};
use super::settings::{Server, Settings};
use super::tls::Tls;
use crate::Failure;

const CONNECTIONS: usize = 8;
/// Where the builds of Linux distributions keep the socket, and where PostgreSQL's own does.
const USUAL_SOCKETS: &[&str] = if cfg!(unix) { &["/var/run/postgresql", "/tmp"] } else { &["localhost"] };

pub(super) struct Connections {
    pub pool: Pool,
    /// It tells this ledger from any other, and holds no password.
    pub name: String,
    /// Why the password file was not used, in case a server asks for a password.
    pub passfile_fault: Option<String>,
}

impl Connections {
    pub fn to(url: &str) -> Result<Self, Failure> {
        let mut settings = Settings::read(url, |variable| std::env::var(variable).ok())?;
        let name = settings.name.clone();
        let servers = settings.take_servers()?;
        let tls = Tls::take_from(&mut settings)?;
        let passfile =
            settings.take("passfile").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".pgpass")));
        settings.suggest("application_name", "tokwise");
        if servers.len() > 1 {
            // A host that is down must leave time for the next one.
            settings.suggest("connect_timeout", "3");
        }
        let mut shared = settings.into_config()?;
        shared.ssl_mode(tls.mode).tcp_user_timeout(Duration::from_secs(20)).keepalives_idle(Duration::from_secs(30));
        if shared.get_user().is_none() {
            shared.user(whoami::username()?);
        }

        let passfile = passfile.filter(|_| shared.get_password().is_none());
        let mut passfile_fault = None;
        let mut configs = Vec::new();
        for server in &servers {
            let mut config = config_of(server, &shared);
            if let Some(file) = &passfile {
                match look_up(file, server, &shared) {
                    Ok(Some(password)) => _ = config.password(password),
                    Ok(None) => {}
                    Err(fault) => passfile_fault = Some(fault.to_string()),
                }
            }
            configs.push(config);
        }
        let connector = EachInTurn { configs, inner: ConfigConnectImpl { tls: MakeRustlsConnect::new(tls.config) } };
        let pool = Pool::builder(Manager::from_connect(shared, connector, ManagerConfig::default()));
        Ok(Self { pool: pool.max_size(CONNECTIONS).build()?, name, passfile_fault })
    }
}

fn config_of(server: &Server, shared: &Config) -> Config {
    let mut config = shared.clone();
    config.port(server.port);
    match (&server.host, server.address) {
        (Some(host), _) => _ = config.host(host),
        (None, Some(address)) => _ = config.host(address.to_string()),
        (None, None) => USUAL_SOCKETS.iter().for_each(|folder| _ = config.host(*folder)),
    }
    if let Some(address) = server.address {
        config.hostaddr(address);
    } else if cfg!(unix) && server.host.as_ref().is_none_or(|host| host.starts_with('/')) {
        // PostgreSQL never encrypts a socket, and `psql` does not ask it to.
        config.ssl_mode(SslMode::Disable);
    }
    config
}

fn look_up(file: &std::path::Path, server: &Server, shared: &Config) -> Result<Option<String>, Failure> {
    let host = server.host.clone().or(server.address.map(|address| address.to_string()));
    // The file calls the usual socket `localhost`.
    let host = host.as_deref().filter(|host| !USUAL_SOCKETS.contains(host)).unwrap_or("localhost");
    let user = shared.get_user().unwrap_or_default();
    passfile::password(file, &Login { host, port: server.port, database: shared.get_dbname().unwrap_or(user), user })
}

/// Tries the servers one after another. The driver would do that too, but with one password for all of them.
struct EachInTurn {
    configs: Vec<Config>,
    inner: ConfigConnectImpl<MakeRustlsConnect>,
}

type Connected = Result<(Client, JoinHandle<()>), Error>;

impl Connect for EachInTurn {
    fn connect(&self, shared: &Config) -> Pin<Box<dyn Future<Output = Connected> + Send + '_>> {
        let is_random = shared.get_load_balance_hosts() == LoadBalanceHosts::Random;
        let first = if is_random { getrandom::u32().unwrap_or(0) as usize % self.configs.len() } else { 0 };
        Box::pin(async move {
            let mut connected = self.inner.connect(&self.configs[first]).await;
            for config in self.configs[first + 1..].iter().chain(&self.configs[..first]) {
                if connected.is_err() {
                    connected = self.inner.connect(config).await;
                }
            }
            connected
        })
    }
}
