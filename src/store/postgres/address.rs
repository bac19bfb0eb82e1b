//! A `postgres://` URL. No error here repeats the URL, because it may hold a password.

use std::{env, fmt, str::FromStr, time::Duration};

use anyhow::{Context, bail, ensure};
use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls;
use crate::model::quoted;

const URL_ADVICE: &str = "write it like postgres://USER@HOST:5432/DATABASE?sslmode=verify-full";
/// The time that one host has for the socket, TLS and the password together.
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Where a database is, and how to connect to it. Displaying it gives a description without the password.
///
/// As with libpq, `PGPASSWORD`, `PGSSLMODE` and `PGSSLROOTCERT` supply what the URL leaves out.
#[derive(Clone)]
pub struct DatabaseAddress {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

/// A URL with its TLS options set apart, since the driver understands only some of their values.
struct ParsedUrl {
    config: Config,
    ssl_mode: Option<String>,
    ssl_root_cert: Option<String>,
}

impl ParsedUrl {
    fn parse(url: &str) -> anyhow::Result<Self> {
        ensure!(url.starts_with("postgres://") || url.starts_with("postgresql://"), "--log is not a URL; {URL_ADVICE}");
        ensure!(url.matches('@').count() <= 1, "--log has more than one @; write the others as %40");
        // A question mark before the @ is part of the password.
        let (base, query) = url.rsplit_once('?').filter(|(_, query)| !query.contains('@')).unwrap_or((url, ""));

        let mut ssl_mode = None;
        let mut ssl_root_cert = None;
        let mut driver_options = Vec::new();
        for option in query.split('&') {
            let value = || form_urlencoded::parse(option.as_bytes()).next().map(|(_, value)| value.into_owned());
            match option.split_once('=') {
                Some(("sslmode", _)) => ssl_mode = value(),
                Some(("sslrootcert", _)) => ssl_root_cert = value(),
                Some((name, _)) if format!("postgres://?{option}").parse::<Config>().is_err() => {
                    bail!("--log has the option {}, which is unknown or has a wrong value; {URL_ADVICE}", quoted(name));
                }
                _ => driver_options.push(option),
            }
        }

        // The driver's own error is dropped, since it could quote the URL.
        let config = format!("{base}?{}", driver_options.join("&"))
            .parse::<Config>()
            .ok()
            .filter(|config| !config.get_hosts().is_empty())
            .with_context(|| format!("--log is malformed; {URL_ADVICE}"))?;
        Ok(Self { config, ssl_mode, ssl_root_cert })
    }
}

impl FromStr for DatabaseAddress {
    type Err = anyhow::Error;

    fn from_str(url: &str) -> anyhow::Result<Self> {
        let ParsedUrl { mut config, ssl_mode, ssl_root_cert } = ParsedUrl::parse(url)?;
        let mode = ssl_mode.or_else(|| env::var("PGSSLMODE").ok());
        let roots = ssl_root_cert.or_else(|| env::var("PGSSLROOTCERT").ok()).or_else(default_root_cert);
        let (ssl_mode, check) = tls::requirements(mode.as_deref(), roots.as_deref())?;

        if config.get_password().is_none()
            && let Ok(password) = env::var("PGPASSWORD")
        {
            config.password(password);
        }
        config.ssl_mode(ssl_mode);
        Ok(Self { config, tls: tls::connector(check, roots.as_deref())? })
    }
}

impl DatabaseAddress {
    /// How long the whole attempt to connect to one host may take.
    pub(super) fn connect_timeout(&self) -> Duration {
        self.config.get_connect_timeout().copied().unwrap_or(DEFAULT_CONNECT_TIMEOUT)
    }

    /// The settings for each host alone, in the order of the URL.
    pub(super) fn one_config_per_host(&self) -> impl Iterator<Item = Config> {
        self.config.get_hosts().iter().enumerate().map(|(index, host)| {
            let mut config = self.config_without_hosts();
            match host {
                Host::Tcp(name) => config.host(name),
                // A server never offers TLS on a socket, so libpq ignores `sslmode` there.
                Host::Unix(path) => config.host_path(path).ssl_mode(SslMode::Disable),
            };
            let ports = self.config.get_ports();
            if let Some(port) = ports.get(index).or(ports.first()) {
                config.port(*port);
            }
            if let Some(ip_address) = self.config.get_hostaddrs().get(index) {
                config.hostaddr(*ip_address);
            }
            config
        })
    }

    /// The driver cannot remove a host from its settings, so all the others are copied.
    fn config_without_hosts(&self) -> Config {
        let given = &self.config;
        let mut config = Config::new();
        config
            .application_name("fairlog")
            // A standby may be behind, which would look like a loss.
            .target_session_attrs(TargetSessionAttrs::ReadWrite)
            // A name with several addresses leaves time for more than the first.
            .connect_timeout(self.connect_timeout() / 2)
            .ssl_mode(given.get_ssl_mode())
            .ssl_negotiation(given.get_ssl_negotiation())
            .channel_binding(given.get_channel_binding())
            .keepalives(given.get_keepalives())
            .keepalives_idle(given.get_keepalives_idle());
        if let Some(user) = given.get_user() {
            config.user(user);
        }
        if let Some(password) = given.get_password() {
            config.password(password);
        }
        if let Some(database) = given.get_dbname() {
            config.dbname(database);
        }
        if let Some(options) = given.get_options() {
            config.options(options);
        }
        if let Some(timeout) = given.get_tcp_user_timeout() {
            config.tcp_user_timeout(*timeout);
        }
        if let Some(interval) = given.get_keepalives_interval() {
            config.keepalives_interval(interval);
        }
        if let Some(retries) = given.get_keepalives_retries() {
            config.keepalives_retries(retries);
        }
        config
    }
}

/// The file in which libpq looks for authorities by default, if it exists.
fn default_root_cert() -> Option<String> {
    let file = dirs::home_dir()?.join(".postgresql/root.crt");
    file.exists().then(|| file.display().to_string())
}

impl fmt::Display for DatabaseAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host_name = |host: &Host| match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(path) => path.display().to_string(),
        };
        let hosts: Vec<String> = self.config.get_hosts().iter().map(host_name).collect();
        let database = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        write!(f, "the database {database} at {}", hosts.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_options_are_set_apart_and_the_last_of_each_counts() {
        let url =
            "postgres://ann@db.invalid/log?sslmode=disable&connect_timeout=9&sslrootcert=%2Fca.pem&sslmode=verify-ca";
        let parsed = ParsedUrl::parse(url).unwrap();
        assert_eq!(parsed.ssl_mode.as_deref(), Some("verify-ca"));
        assert_eq!(parsed.ssl_root_cert.as_deref(), Some("/ca.pem"));
        assert_eq!(parsed.config.get_dbname(), Some("log"));
        assert_eq!(parsed.config.get_connect_timeout(), Some(&Duration::from_secs(9)));
    }

    #[test]
    fn a_password_may_hold_a_question_mark() {
        let parsed = ParsedUrl::parse("postgresql://ann:what?sslmode=x@db.invalid/log").unwrap();
        assert_eq!(parsed.config.get_password(), Some(&b"what?sslmode=x"[..]));
        assert_eq!(parsed.ssl_mode, None);
    }

    #[test]
    fn a_refusal_says_why_and_never_repeats_the_password() {
        let rows = [
            ("host=db.invalid password=hunter2", "is not a URL"),
            ("postgres://ann:hunter2@x@db.invalid/log", "more than one @"),
            ("postgres://ann:hunter2@db.invalid/log?colour=red", "colour"),
            ("postgres://ann:hunter2@db.invalid:port/log", "malformed"),
        ];
        for (url, reason) in rows {
            let message = format!("{:#}", ParsedUrl::parse(url).err().unwrap());
            assert!(message.contains(reason) && !message.contains("hunter2"), "{message}");
        }
    }
}
