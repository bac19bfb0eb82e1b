//! How fairlog finds PostgreSQL and logs in, compared with what psql does with the same settings.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use serde_json::json;

use crate::support::{
    postgres::{PASSWORD, Postgres},
    *,
};

type Variables<'a> = &'a [(&'a str, &'a str)];

/// A database that holds a log, and the home folder of its client.
struct Setup {
    postgres: Postgres,
    home: Sandbox,
}

impl Setup {
    fn new() -> Self {
        let (postgres, home) = (Postgres::start(), Sandbox::new());
        Sandbox::new().serve_shared(&["--log", &postgres.url("postgres")]).terminate();
        Self { postgres, home }
    }

    /// Connects with both programs. Returns whether psql could, and what fairlog did.
    #[track_caller]
    fn connect(&self, url: &str, variables: Variables<'_>) -> (bool, Ran) {
        let psql = self.home.program("psql", &["-Xw", url, "-c", "SELECT seq FROM fairlog_head"]);
        let [psql, fairlog] = [psql, self.home.command(&["export", "--log", url])]
            .map(|mut command| Ran(command.envs(variables.iter().copied()).env("RUST_LOG", "trace").output().unwrap()));
        assert!(!fairlog.stderr().contains(PASSWORD), "{}", fairlog.stderr());
        (psql.0.status.success(), fairlog)
    }

    #[track_caller]
    fn both_connect(&self, url: &str, variables: Variables<'_>) {
        let (psql_connects, fairlog) = self.connect(url, variables);
        assert!(psql_connects, "psql fails");
        fairlog.ok();
    }

    #[track_caller]
    fn both_fail(&self, url: &str, variables: Variables<'_>, reason: &[&str]) {
        let (psql_connects, fairlog) = self.connect(url, variables);
        assert!(!psql_connects, "psql connects");
        fairlog.fails_with(reason);
    }

    #[track_caller]
    fn only_psql_connects(&self, url: &str, reason: &[&str]) {
        let (psql_connects, fairlog) = self.connect(url, &[]);
        assert!(psql_connects, "psql fails");
        fairlog.fails_with(reason);
    }

    fn write(&self, name: &str, mode: u32, contents: impl AsRef<[u8]>) {
        fs::set_permissions(self.home.write(name, contents).path(name), Permissions::from_mode(mode)).unwrap();
    }

    /// Copies a file from the server's folder to the client's.
    fn fetch(&self, from: &str, to: &str) {
        self.write(to, 0o600, fs::read(self.postgres.sandbox.path(from)).unwrap());
    }

    /// Makes `FILE.crt` and `FILE.key`: a certificate that is its own authority.
    fn self_sign(&self, file: &str, name: &str) {
        let files = format!("-keyout {file}.key -out {file}.crt");
        let subject = format!("-subj /CN={name} -addext subjectAltName=DNS:{name}");
        self.postgres.run(&format!("openssl req -x509 -newkey rsa:2048 -nodes {files} {subject}"));
    }

    /// Makes `FILE.crt` and `FILE.key`, signed by `ca.crt`. Without extensions, it is of X.509 version 1.
    fn issue(&self, file: &str, name: &str, extensions: &str) {
        self.postgres.sandbox.write("extensions", extensions);
        let flags = if extensions.is_empty() { "" } else { " -extfile extensions" };
        self.postgres.run(&format!("openssl req -newkey rsa:2048 -nodes -keyout {file}.key -out csr -subj /CN={name}"));
        self.postgres.run(&format!("openssl x509 -req -in csr -CA ca.crt -CAkey ca.key -out {file}.crt{flags}"));
    }

    /// Turns TLS on with a good certificate, whose authority the client has in `ca.crt`.
    fn with_tls() -> Self {
        let mut it = Self::new();
        it.self_sign("ca", "authority");
        it.fetch("ca.crt", "ca.crt");
        it.issue("pg/server", "localhost", "subjectAltName=DNS:localhost");
        it.postgres.sql("ALTER SYSTEM SET ssl = on");
        it.postgres.sql("ALTER SYSTEM SET ssl_ca_file = '../ca.crt'");
        it.postgres.restart();
        it
    }

    fn url_with(&self, options: &str) -> String {
        format!("{}?{options}", self.postgres.url("postgres").replace("127.0.0.1", "localhost"))
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_variables_supply_what_the_url_leaves_out() {
    let it = Setup::new();
    let (port, closed) = (it.postgres.port.to_string(), free_port().to_string());
    let login = [("PGUSER", "fairlog"), ("PGPASSWORD", PASSWORD), ("PGDATABASE", "postgres")];
    let all = [&login[..], &[("PGHOST", "127.0.0.1"), ("PGPORT", &port)]].concat();
    it.both_connect("postgres://", &all);
    it.both_connect("postgres://localhost", &all);
    it.both_connect(&format!("postgres://?host=localhost,127.0.0.1&port={closed},{port}"), &all);
    it.both_connect(&format!("postgres://:{port}"), &[&login[..], &[("PGHOSTADDR", "127.0.0.1")]].concat());
    it.both_connect(&it.postgres.url("postgres"), &[("PGUSER", "x"), ("PGPASSWORD", "x"), ("PGPORT", &closed)]);
    it.both_fail("postgres://other@", &all, &["password authentication failed", "other"]);
    it.both_fail("postgres:///other", &all, &["the database other at 127.0.0.1", "does not exist"]);
    it.both_fail("postgres://", &[&all[..], &[("PGSSLMODE", "require")]].concat(), &["TLS"]);
    it.both_fail("postgres://", &[&all[..], &[("PGOPTIONS", "-c search_path=x")]].concat(), &["no fairlog log"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn options_that_ask_for_what_fairlog_does_anyway_are_accepted() {
    let options = "gssencmode=disable&client_encoding=utf8&sslcompression=0&sslsni=1&keepalives_count=3\
                   &ssl_min_protocol_version=TLSv1.2&target_session_attrs=primary";
    let it = Setup::new();
    it.both_connect(&it.url_with(options), &[]);
}

#[test]
fn an_error_tells_a_wrong_value_from_an_unknown_option_and_names_the_port() {
    let (sandbox, closed) = (Sandbox::new(), format!("127.0.0.1:{}", free_port()));
    for (option, reason) in [
        ("connect_timeout=abc", "wrong value for connect_timeout; it must be a whole number of seconds"),
        ("conect_timeout=1", "which fairlog does not know"),
        ("gssencmode=require", "it must be disable or prefer"),
        ("client_encoding=LATIN1", "it must be UTF8"),
        ("target_session_attrs=read-only", "it must be any or read-write"),
        ("connect_timeout=2", &format!("the database log at {closed} cannot be used")),
    ] {
        sandbox.run(&["export", "--log", &format!("postgres://ann@{closed}/log?{option}")]).fails_with(&[reason]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_socket_needs_no_tls_whatever_sslmode_says() {
    let it = Setup::new();
    let (folder, port) = (it.postgres.sandbox.path("").display().to_string(), it.postgres.port);
    let url = |host: &str, mode: &str| format!("postgres://fairlog:{PASSWORD}@{host}:{port}/postgres?sslmode={mode}");
    it.both_connect(&url(&folder.replace('/', "%2F"), "require"), &[]);
    it.both_connect(&url("", "verify-full"), &[("PGHOST", &folder)]);
    it.both_fail(&url("127.0.0.1", "require"), &[], &["TLS"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_password_file_is_matched_for_each_host_and_only_if_it_is_private() {
    let it = Setup::new();
    let (port, closed) = (it.postgres.port, free_port());
    it.postgres.sql(&format!(r"CREATE ROLE ann SUPERUSER LOGIN PASSWORD 'a:\{PASSWORD}'"));
    let (url, password) = (format!("postgres://ann@127.0.0.1:{port}/postgres"), format!(r"a\:\\{PASSWORD}"));
    it.both_fail(&url, &[], &["password"]);

    let others = "localhost:*:*:*:wrong\n*:1:*:*:wrong\n*:*:other:*:wrong\n*:*:*:bob:wrong\n#*:*:*:*:wrong";
    let contents = format!("{others}\n127.0.0.1:{port}:postgres:ann:{password}:remark\r\n*:*:*:*:wrong\n");
    it.write(".pgpass", 0o600, &contents);
    it.both_connect(&url, &[]);
    it.both_connect(&url.replace('@', &format!("@localhost:{closed},")), &[]);
    it.both_fail(&url.replace("127.0.0.1", "localhost"), &[], &["password authentication failed"]);
    it.both_fail(&url, &[("PGPASSWORD", "wrong")], &["password authentication failed"]);

    it.write(".pgpass", 0o640, &contents);
    it.both_fail(&url, &[], &[".pgpass was ignored", "chmod 600"]);
    it.write("other", 0o400, format!("*:*:*:*:{password}"));
    it.both_connect(&url, &[("PGPASSFILE", "other")]);
    it.both_connect(&format!("{url}?passfile=other"), &[("PGPASSFILE", "missing")]);
    it.both_fail(&url, &[("PGPASSFILE", ".")], &["not a plain file"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_daemon_takes_up_a_new_password_without_a_restart() {
    let mut it = Setup::new();
    it.write(".pgpass", 0o600, format!("*:*:*:*:{PASSWORD}"));
    let daemon = it.home.serve_shared(&["--log", &it.postgres.url("postgres").replace(PASSWORD, "")]);
    it.postgres.sql("ALTER ROLE fairlog PASSWORD 'renewed'");
    it.home.write(".pgpass", "*:*:*:*:renewed");
    it.postgres.restart();
    eventually("writes go on", || daemon.call("POST", "/v1/apply", contended()).status == 200);
    assert!(!daemon.log().contains(PASSWORD) && !daemon.log().contains("renewed"));
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn a_client_certificate_comes_from_the_url_the_variables_or_the_home_folder() {
    let mut it = Setup::with_tls();
    it.postgres.sandbox.write("pg/pg_hba.conf", "hostssl all all all cert\n");
    it.postgres.restart();
    it.issue("v1", "fairlog", "");
    it.issue("v3", "fairlog", "extendedKeyUsage=clientAuth");
    it.postgres.run("openssl pkey -in v3.key -outform DER -out der.key");
    it.postgres.run(&format!("openssl pkey -in v3.key -aes128 -passout pass:{PASSWORD} -out locked.key"));
    ["v1.crt", "v1.key", "v3.crt", "v3.key", "der.key", "locked.key"].into_iter().for_each(|file| it.fetch(file, file));

    let url = it.url_with("sslmode=verify-full&sslrootcert=ca.crt").replace(PASSWORD, "");
    let with_key = |key: &str| format!("{url}&sslcert=v3.crt&sslkey={key}");
    it.both_fail(&url, &[], &["requires a valid client certificate"]);
    it.both_connect(&with_key("v3.key"), &[]);
    it.both_connect(&with_key("der.key"), &[]);
    it.both_connect(&url, &[("PGSSLCERT", "v1.crt"), ("PGSSLKEY", "v1.key")]);
    it.both_fail(&with_key("v1.key"), &[], &["v1.key is not the key of v3.crt"]);
    it.both_fail(&with_key("missing.key"), &[], &["missing.key cannot be used"]);
    it.home.run(&["export", "--log", &with_key("locked.key")]).fails_with(&["passphrase", "openssl pkey"]);

    it.fetch("v3.crt", ".postgresql/postgresql.crt");
    it.fetch("v3.key", ".postgresql/postgresql.key");
    it.both_connect(&url, &[]);
    fs::set_permissions(it.home.path(".postgresql/postgresql.key"), Permissions::from_mode(0o644)).unwrap();
    it.both_fail(&url, &[], &["postgresql.key cannot be used", "chmod 600"]);
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn a_server_certificate_that_only_psql_accepts_is_refused_with_the_reason_and_the_remedy() {
    const REMEDY: &str = "subjectAltName=DNS:localhost";
    let mut it = Setup::with_tls();
    let [unchecked, issuer, full] = ["require", "verify-ca&sslrootcert=ca.crt", "verify-full&sslrootcert=ca.crt"]
        .map(|mode| it.url_with(&format!("sslmode={mode}")));
    it.both_connect(&full, &[]);

    it.issue("pg/server", "localhost", "basicConstraints=CA:FALSE");
    it.postgres.restart();
    it.both_connect(&issuer, &[]);
    it.only_psql_connects(&full, &["common name", REMEDY]);

    it.issue("pg/server", "localhost", "");
    for version in ["TLSv1.2", "TLSv1.3"] {
        it.postgres.sql(&format!("ALTER SYSTEM SET ssl_max_protocol_version = '{version}'"));
        it.postgres.restart();
        it.both_connect(&unchecked, &[]);
        it.only_psql_connects(&issuer, &["version 1", REMEDY]);
    }

    it.self_sign("pg/server", "localhost");
    it.postgres.restart();
    it.fetch("pg/server.crt", "ca.crt");
    it.both_connect(&unchecked, &[]);
    it.only_psql_connects(&full, &["certificate authority's", "basicConstraints=CA:FALSE", REMEDY]);
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn tls_is_as_sslmode_says_and_the_password_is_never_shown() {
    let (mut postgres, sandbox) = (Postgres::start(), Sandbox::new());
    let url = postgres.url("postgres");
    let export = |url: &str| {
        let ran = sandbox.run(&["export", "--log", url]);
        assert!(!ran.stderr().contains(PASSWORD), "{}", ran.stderr());
        ran
    };
    sandbox.serve_shared(&["--log", &url]).terminate();
    export(&format!("{url}?sslmode=require")).fails_with(&["TLS"]);
    for (file, name) in [("pg/server", "localhost"), ("other", "elsewhere")] {
        postgres.run(&format!(
            "openssl req -x509 -newkey rsa:2048 -nodes -keyout {file}.key -out {file}.crt -subj /CN={name} \
             -addext subjectAltName=DNS:{name} -addext basicConstraints=CA:FALSE"
        ));
    }
    postgres.sql("ALTER SYSTEM SET ssl = on");
    postgres.restart();
    let [own, other] =
        ["pg/server.crt", "other.crt"].map(|file| format!("sslrootcert={}", postgres.sandbox.path(file).display()));
    export(&format!("{url}?sslmode=require")).ok();
    export(&format!("{url}?sslmode=verify-ca&{own}")).ok();
    export(&format!("{}?sslmode=verify-full&{own}", url.replace("127.0.0.1", "localhost"))).ok();
    export(&format!("{url}?sslmode=verify-full&{own}")).fails_with(&["not valid for name"]);
    export(&format!("{url}?sslmode=verify-ca&{other}")).fails_with(&["UnknownIssuer"]);
    sandbox.write(".postgresql/root.crt", std::fs::read(postgres.sandbox.path("other.crt")).unwrap());
    export(&format!("{url}?sslmode=require")).fails_with(&["UnknownIssuer"]);
    std::fs::remove_file(sandbox.path(".postgresql/root.crt")).unwrap();
    export(&format!("{url}?sslmode=yes")).fails_with(&["sslmode must be"]);
    export(&url.replace(PASSWORD, &format!("x@{PASSWORD}"))).fails_with(&["%40"]);
    export(&url.replace(PASSWORD, "wrong")).fails_with(&["password authentication failed"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_first_host_that_accepts_and_says_nothing_is_passed_over() {
    let postgres = Postgres::start();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = postgres.url("postgres").replace('@', &format!("@{},", silent.local_addr().unwrap()));
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_shared(&["--log", &format!("{url}?connect_timeout=2")]);
    daemon.post("/v1/apply", contended());
    assert_eq!(daemon.submit(job("a/w", 1, json!({})))["phase"], "Admitted");
}
