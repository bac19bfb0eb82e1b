//! Where a database is, and the settings for one attempt to connect to one of its hosts.

use std::{env, fmt, net::IpAddr, path::PathBuf, str::FromStr, time::Duration};

use anyhow::{Context, ensure};
use tokio_postgres::{
    Config,
    config::{SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{options::ConnectionOptions, password_file, tls::TlsSettings};

/// The time that one host has for the socket, TLS and the password together.
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_PORT: u16 = 5432;
/// Where the packages of Debian and Red Hat put the server's socket.
const DEFAULT_SOCKET_FOLDER: &str = "/var/run/postgresql";

/// Where a database is, and how to connect to it. Displaying it gives a description without the password.
///
/// It is parsed from a `postgres://` URL. As with libpq, the `PG` variables and the files in the home folder supply what the
/// URL leaves out.
#[derive(Clone)]
pub struct DatabaseAddress {
    hosts: Vec<Host>,
    /// What all hosts have in common. It always has a user and a database.
    config: Config,
    connect_timeout: Duration,
    password_file: Option<PathBuf>,
    tls: TlsSettings,
}

/// One of the servers that may have the database.
#[derive(Debug, Clone, PartialEq)]
struct Host {
    /// A host's name, or the folder of a socket.
    name: String,
    /// Where to connect, in place of looking the name up.
    ip_address: Option<IpAddr>,
    port: u16,
}

/// All that one attempt to connect needs.
pub(super) struct Attempt {
    /// The settings, with one host.
    pub config: Config,
    /// The connector for TLS.
    pub tls: MakeRustlsConnect,
    /// Why the password file was not used. It matters only if the attempt fails.
    pub password_file_error: Option<anyhow::Error>,
}

impl FromStr for DatabaseAddress {
    type Err = anyhow::Error;

    fn from_str(url: &str) -> anyhow::Result<Self> {
        let options = ConnectionOptions::read(url, |name| env::var_os(name))?;
        let mut config = options.driver_config()?;
        let user = match options.get("user") {
            Some(user) => user.to_owned(),
            None => whoami::username().ok().context("this process's user has no name; put one in --log or PGUSER")?,
        };
        let connect_timeout = config.get_connect_timeout().copied().unwrap_or(DEFAULT_CONNECT_TIMEOUT);
        config
            .dbname(options.get("dbname").unwrap_or(&user))
            .user(user)
            .application_name(options.get("application_name").unwrap_or("fairlog"))
            // A standby may be behind, which would look like a loss.
            .target_session_attrs(TargetSessionAttrs::ReadWrite)
            // A name with several addresses leaves time for more than the first.
            .connect_timeout(connect_timeout / 2);
        let default_password_file = || Some(dirs::home_dir()?.join(".pgpass"));
        let password_file = options.get("passfile").map(PathBuf::from).or_else(default_password_file);
        Ok(Self { hosts: hosts(&options)?, config, connect_timeout, password_file, tls: TlsSettings::new(&options)? })
    }
}

impl DatabaseAddress {
    /// How long the whole attempt to connect to one host may take.
    pub(super) fn connect_timeout(&self) -> Duration {
        self.connect_timeout
    }

    /// An attempt for each host, in the order given. Each reads the files again, so a new password needs no restart.
    pub(super) fn attempts(&self) -> impl Iterator<Item = anyhow::Result<Attempt>> {
        self.hosts.iter().map(|host| self.attempt(host))
    }

    fn attempt(&self, host: &Host) -> anyhow::Result<Attempt> {
        // A server never offers TLS on a socket, so libpq ignores `sslmode` there.
        let is_socket = host.name.starts_with('/') && host.ip_address.is_none();
        let ssl_mode = if is_socket { SslMode::Disable } else { self.tls.mode };
        let mut config = self.config.clone();
        config.host(&host.name).port(host.port).ssl_mode(ssl_mode);
        if let Some(ip_address) = host.ip_address {
            config.hostaddr(ip_address);
        }
        let mut password_file_error = None;
        match self.password_from_file(host) {
            Ok(Some(password)) => _ = config.password(password),
            Ok(None) => {}
            Err(error) => password_file_error = Some(error),
        }
        Ok(Attempt { config, tls: self.tls.connector(ssl_mode)?, password_file_error })
    }

    /// The password file counts only if no password was given.
    fn password_from_file(&self, host: &Host) -> anyhow::Result<Option<Vec<u8>>> {
        let (Some(file), None) = (&self.password_file, self.config.get_password()) else { return Ok(None) };
        let name = if host.name == DEFAULT_SOCKET_FOLDER { "localhost" } else { &host.name };
        let user = self.config.get_user().unwrap_or_default();
        password_file::look_up(file, [name, &host.port.to_string(), self.database(), user])
    }

    fn database(&self) -> &str {
        self.config.get_dbname().unwrap_or_default()
    }
}

/// Pairs up the lists in `host`, `hostaddr` and `port`. An empty item stands for the default.
fn hosts(options: &ConnectionOptions) -> anyhow::Result<Vec<Host>> {
    let list = |name| options.get(name).map_or(Vec::new(), |list| list.split(',').collect());
    let (names, ip_addresses, ports) = (list("host"), list("hostaddr"), list("port"));
    let count = names.len().max(ip_addresses.len()).max(1);
    ensure!(
        [0, count].contains(&names.len()) && [0, count].contains(&ip_addresses.len()),
        "the database needs one hostaddr for each host, or none; check --log, PGHOST and PGHOSTADDR"
    );
    ensure!(
        [0, 1, count].contains(&ports.len()),
        "the database needs one port for each host, or one for all; check --log, PGHOST and PGPORT"
    );
    let host = |index: usize| {
        let [name, ip_address, port] = [names.get(index), ip_addresses.get(index), ports.get(index).or(ports.first())]
            .map(|item| item.copied().filter(|item| !item.is_empty()));
        Ok(Host {
            name: name.or(ip_address).unwrap_or(DEFAULT_SOCKET_FOLDER).into(),
            ip_address: (ip_address.map(str::parse).transpose())
                .context("the database's hostaddr is malformed; check --log and PGHOSTADDR")?,
            port: (port.map_or(Ok(DEFAULT_PORT), str::parse))
                .context("the database's port is malformed; check --log and PGPORT")?,
        })
    };
    (0..count).map(host).collect()
}

impl fmt::Display for DatabaseAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let with_port = |Host { name, port, .. }: &Host| {
            if name.contains(':') { format!("[{name}]:{port}") } else { format!("{name}:{port}") }
        };
        let hosts: Vec<String> = self.hosts.iter().map(with_port).collect();
        write!(f, "the database {} at {}", self.database(), hosts.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts_of(url: &str) -> anyhow::Result<Vec<String>> {
        let hosts = hosts(&ConnectionOptions::read(url, |_| None)?)?;
        Ok(hosts.iter().map(|host| format!("{} {}", host.name, host.port)).collect())
    }

    #[test]
    fn hosts_and_ports_are_paired_as_in_libpq() {
        assert_eq!(hosts_of("postgres://").unwrap(), ["/var/run/postgresql 5432"]);
        assert_eq!(hosts_of("postgres://a:1,b").unwrap(), ["a 1", "b 5432"]);
        assert_eq!(hosts_of("postgres://?host=a,b&port=1").unwrap(), ["a 1", "b 1"]);
        assert_eq!(hosts_of("postgres://?hostaddr=::1").unwrap(), ["::1 5432"]);
    }

    #[test]
    fn lists_that_do_not_pair_up_are_refused_without_their_values() {
        let rows = [
            ("postgres://ann:hunter2/log", "port is malformed"),
            ("postgres://a?port=1,2", "one port for each host"),
            ("postgres://a,b?hostaddr=::1", "one hostaddr for each host"),
            ("postgres://a?hostaddr=hunter2", "hostaddr is malformed"),
        ];
        for (url, reason) in rows {
            let message = format!("{:#}", hosts_of(url).unwrap_err());
            assert!(message.contains(reason) && !message.contains("hunter2"), "{message}");
        }
    }
}
