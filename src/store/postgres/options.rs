//! libpq's connection options, read from a `postgres://` URL and from the `PG` variables.
//!
//! The driver's own parser cannot tell a missing port from 5432, and lacks the options that name files. No error here
//! repeats a value, because a mistyped URL can put a password anywhere.

use std::{collections::BTreeMap, ffi::OsString, os::unix::ffi::OsStringExt};

use anyhow::{Context, bail, ensure};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;

use crate::model::quoted;

const URL_ADVICE: &str = "write it like postgres://USER@HOST:5432/DATABASE?sslmode=verify-full";

/// The options that fairlog acts on itself.
const OWN_OPTIONS: [&str; 8] = ["host", "hostaddr", "port", "passfile", "sslmode", "sslrootcert", "sslcert", "sslkey"];

/// The options that go to the driver, and the values that it takes for each.
const DRIVER_OPTIONS: [(&str, &str); 13] = [
    ("user", TEXT),
    ("dbname", TEXT),
    ("options", TEXT),
    ("application_name", TEXT),
    ("connect_timeout", SECONDS),
    ("tcp_user_timeout", "a whole number of milliseconds"),
    ("keepalives", "0 or 1"),
    ("keepalives_idle", SECONDS),
    ("keepalives_interval", SECONDS),
    ("keepalives_retries", "a whole number"),
    ("channel_binding", "disable, prefer or require"),
    ("sslnegotiation", "postgres or direct"),
    ("load_balance_hosts", "disable or random"),
];
const TEXT: &str = "text in UTF-8";
const SECONDS: &str = "a whole number of seconds";

/// The options that fairlog cannot vary, and the values that allow what it does anyway.
const FIXED_OPTIONS: [(&str, &[&str]); 9] = [
    ("client_encoding", &["UTF8", "UTF-8", "UNICODE"]),
    ("gssencmode", &["disable", "prefer"]),
    ("gssdelegation", &["0"]),
    ("sslcompression", &["0"]),
    ("sslsni", &["1"]),
    ("sslcertmode", &["allow"]),
    ("ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("ssl_max_protocol_version", &["TLSv1.3"]),
    ("target_session_attrs", &["any", "read-write", "primary"]),
];

/// Why an option is not taken.
#[derive(Debug, thiserror::Error)]
enum OptionError {
    #[error("fairlog has no such option")]
    Unknown,
    #[error("it must be {0}")]
    WrongValue(String),
}

/// Each option that has a variable, which supplies it if the URL does not.
const VARIABLES: [(&str, &str); 16] = [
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
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

/// To ignore one of these would mean another database, or fewer checks, than the user has asked for.
const UNSUPPORTED_VARIABLES: [&str; 5] = ["PGSERVICE", "PGSSLCRL", "PGSSLCRLDIR", "PGREQUIREAUTH", "PGREQUIREPEER"];

/// The options that were given. It has no `Debug`, because it holds the password.
#[derive(Default)]
pub(super) struct ConnectionOptions {
    values: BTreeMap<String, String>,
    /// Kept apart, because it need not be UTF-8.
    password: Option<Vec<u8>>,
}

impl ConnectionOptions {
    /// Reads a URL, and takes what it leaves out from the environment, which `variable` looks up.
    pub fn read(url: &str, variable: impl Fn(&str) -> Option<OsString>) -> anyhow::Result<Self> {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        for name in UNSUPPORTED_VARIABLES {
            ensure!(variable(name).is_none(), "{name} is set, which fairlog does not support; unset it for fairlog");
        }
        let mut options = Self::default();
        for (option, name) in VARIABLES {
            if let Some(value) = variable(name) {
                options.set(option, value.into_vec()).with_context(|| format!("{name} has a wrong value"))?;
            }
        }
        options.read_url(url)?;
        Ok(options)
    }

    /// The value of an option. An empty one stands for the default.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The driver's settings, without any host.
    pub fn driver_config(&self) -> anyhow::Result<Config> {
        let for_driver = self.values.iter().filter(|(name, value)| is_for_driver(name, value));
        let settings: String = for_driver.map(|(name, value)| driver_setting(name, value)).collect();
        let mut config: Config = settings.parse().ok().with_context(malformed)?;
        if let Some(password) = self.password.as_ref().filter(|password| !password.is_empty()) {
            config.password(password);
        }
        Ok(config)
    }

    fn set(&mut self, name: &str, value: Vec<u8>) -> Result<(), OptionError> {
        if name == "password" {
            self.password = Some(value);
            return Ok(());
        }
        if let Some((_, allowed)) = FIXED_OPTIONS.iter().find(|(fixed, _)| *fixed == name) {
            let is_allowed = value.is_empty() || allowed.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()));
            return if is_allowed { Ok(()) } else { Err(OptionError::WrongValue(allowed.join(" or "))) };
        }
        // The driver has a name of its own for this option of libpq.
        let name = if name == "keepalives_count" { "keepalives_retries" } else { name };
        let expected = match DRIVER_OPTIONS.iter().find(|(known, _)| *known == name) {
            Some((_, expected)) => *expected,
            None if OWN_OPTIONS.contains(&name) => TEXT,
            None => return Err(OptionError::Unknown),
        };
        let value = String::from_utf8(value)
            .ok()
            .filter(|value| !is_for_driver(name, value) || driver_setting(name, value).parse::<Config>().is_ok())
            .ok_or_else(|| OptionError::WrongValue(expected.into()))?;
        self.values.insert(name.into(), value);
        Ok(())
    }

    fn read_url(&mut self, url: &str) -> anyhow::Result<()> {
        let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
        let rest = rest.with_context(|| format!("--log is not a URL; {URL_ADVICE}"))?;
        let (credentials, rest) = rest.split_once('@').unwrap_or(("", rest));
        ensure!(!rest.contains('@'), "--log has more than one @; write the others as %40");
        // Either reading of such a URL could show a part of the password as a name.
        ensure!(
            !credentials.contains('/') && !credentials.contains("password="),
            "--log is ambiguous; write a / in the password as %2F, and an @ in an option as %40"
        );
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
        let servers: Option<(Vec<_>, Vec<_>)> = servers.split(',').map(host_and_port).collect();
        let (hosts, ports) = servers.with_context(malformed)?;
        let (hosts, ports) = (hosts.join(","), ports.join(","));

        let parts = [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
        for (name, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
            self.set(name, percent_decode_str(value).collect()).with_context(malformed)?;
        }
        self.read_query(query)
    }

    fn read_query(&mut self, query: &str) -> anyhow::Result<()> {
        let mut follows_password = false;
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').with_context(malformed)?;
            match self.set(name, percent_decode_str(value).collect()) {
                Ok(()) => {}
                Err(OptionError::Unknown) if follows_password => {
                    bail!("--log has an unknown option after its password; write an & in that as %26")
                }
                Err(OptionError::Unknown) => {
                    bail!("--log has the option {}, which fairlog does not know; correct or remove it", quoted(name))
                }
                Err(wrong_value) => bail!("--log has a wrong value for {name}; {wrong_value}"),
            }
            follows_password |= name == "password";
        }
        Ok(())
    }
}

/// Splits `HOST:PORT` or `[IPV6]:PORT`. Either part may be empty.
fn host_and_port(server: &str) -> Option<(&str, &str)> {
    let Some(bracketed) = server.strip_prefix('[') else { return server.split_once(':').or(Some((server, ""))) };
    match bracketed.split_once(']')? {
        (host, "") => Some((host, "")),
        (host, rest) => Some((host, rest.strip_prefix(':')?)),
    }
}

fn is_for_driver(name: &str, value: &str) -> bool {
    !OWN_OPTIONS.contains(&name) && !value.is_empty()
}

/// One option in the driver's `name='value'` syntax.
fn driver_setting(name: &str, value: &str) -> String {
    format!("{name}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"))
}

fn malformed() -> String {
    format!("--log is malformed; {URL_ADVICE}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str, variables: &[(&str, &str)]) -> anyhow::Result<ConnectionOptions> {
        ConnectionOptions::read(url, |name| variables.iter().find(|it| it.0 == name).map(|it| it.1.into()))
    }

    #[test]
    fn the_query_wins_over_the_rest_of_the_url_and_that_over_the_variables() {
        let variables = [("PGHOST", "env"), ("PGPORT", "1"), ("PGUSER", "eve"), ("PGDATABASE", "other")];
        let rows = [
            ("postgres://", ["env", "1", "eve", "other"]),
            ("postgres://db/log", ["db", "1", "eve", "log"]),
            ("postgres://ann@:2", ["env", "2", "ann", "other"]),
            ("postgres://[::1]:2,%2Frun/a%20b", ["::1,/run", "2,", "eve", "a b"]),
            ("postgres://ann@db:2/log?host=x&port=3&user=a+b&port=4", ["x", "4", "a+b", "log"]),
        ];
        for (url, expected) in rows {
            let options = read(url, &variables).unwrap();
            assert_eq!(["host", "port", "user", "dbname"].map(|name| options.get(name).unwrap()), expected, "{url}");
        }
    }

    #[test]
    fn values_reach_the_driver_as_they_are() {
        let url = r"postgresql://o'b\:what?sslmode=%FF@db.invalid/log?connect_timeout=9";
        let config = read(url, &[("PGPASSWORD", "other")]).unwrap().driver_config().unwrap();
        assert_eq!(config.get_user(), Some(r"o'b\"));
        assert_eq!(config.get_password(), Some(&b"what?sslmode=\xFF"[..]));
        assert_eq!(config.get_connect_timeout().unwrap().as_secs(), 9);
    }

    #[test]
    fn a_refusal_says_why_and_never_repeats_the_password() {
        let rows = [
            ("host=db.invalid password=hunter2", None, "is not a URL"),
            ("postgres://ann:hunter2@x@db.invalid/log", None, "more than one @"),
            ("postgres://ann:x/hunter2@db.invalid/log", None, "%2F"),
            ("postgres://db.invalid:1?password=x@hunter2", None, "%40"),
            ("postgres://db.invalid?password=x&hunter2=y", None, "%26"),
            ("postgres://db.invalid?password=x&hunter2", None, "malformed"),
            ("postgres://ann:hunter2@db.invalid/log?colour=red", None, "colour"),
            ("postgres://ann:hunter2@[::1/log", None, "malformed"),
            ("postgres://", Some(("PGCONNECT_TIMEOUT", "hunter2")), "PGCONNECT_TIMEOUT has a wrong value"),
            ("postgres://", Some(("PGSERVICE", "hunter2")), "PGSERVICE is set"),
        ];
        for (url, variable, reason) in rows {
            let message = format!("{:#}", read(url, variable.as_slice()).err().unwrap());
            assert!(message.contains(reason) && !message.contains("hunter2"), "{message}");
        }
    }
}
