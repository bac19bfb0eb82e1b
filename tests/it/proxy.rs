//! `kube record` and `kube schedule` reach a real API server through a proxy.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    process::Command,
    sync::Arc,
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{kubernetes::Kubernetes, *};

/// An HTTP proxy that answers every CONNECT with a tunnel to one loopback port.
struct Proxy {
    address: String,
    requests: Arc<Mutex<String>>,
}

impl Proxy {
    fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = proxy.requests.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let requests = requests.clone();
                thread::spawn(move || tunnel(client, port, &requests));
            }
        });
        proxy
    }

    /// The heads of the requests since the last call.
    fn take_requests(&self) -> String {
        std::mem::take(&mut self.requests.lock())
    }
}

fn tunnel(mut client: TcpStream, port: u16, requests: &Mutex<String>) -> io::Result<()> {
    let mut from_client = BufReader::new(client.try_clone()?);
    let head: Vec<_> = (&mut from_client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    requests.lock().push_str(&head.join("\n"));
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    let mut from_server = server.try_clone()?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    thread::spawn(move || io::copy(&mut from_server, &mut client));
    let _ = io::copy(&mut from_client, &mut server);
    server.shutdown(Shutdown::Both)
}

fn command(sandbox: &Sandbox, mode: &str, kubeconfig: &Value, variables: &[(&str, &str)]) -> Command {
    let mut command = sandbox.write("kubeconfig", kubeconfig.to_string()).command(&["kube", mode]);
    for name in ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"] {
        command.env_remove(name);
    }
    command.env("KUBECONFIG", "kubeconfig").envs(variables.iter().copied());
    command
}

fn with_cluster(kubeconfig: &Value, fields: Value) -> Value {
    let cluster = merged(kubeconfig["clusters"][0].clone(), json!({"cluster": fields}));
    merged(kubeconfig.clone(), json!({"clusters": [cluster]}))
}

#[test]
#[ignore = "needs kube-apiserver, etcd and ../shared"]
fn both_modes_reach_a_real_api_server_through_the_proxy_that_kubectl_would_use() {
    let cluster = Kubernetes::start();
    let admin: Value = serde_json::from_slice(&std::fs::read(cluster.sandbox.path("admin")).unwrap()).unwrap();
    let server = admin["clusters"][0]["cluster"]["server"].as_str().unwrap();
    let port: u16 = server.rsplit(':').next().unwrap().parse().unwrap();
    // HTTPS_PROXY never applies to loopback. This address does not count as that, yet leads to the same server.
    let remote =
        with_cluster(&admin, json!({"server": format!("https://0.0.0.0:{port}"), "tls-server-name": "127.0.0.1"}));
    let authority = BASE64_STANDARD.encode(std::fs::read(cluster.sandbox.path("certs/apiserver.crt")).unwrap());
    let inline = with_cluster(&remote, json!({"certificate-authority": null, "certificate-authority-data": authority}));

    for mode in ["record", "schedule"] {
        let sandbox = Sandbox::new();
        let run = |row: usize, kubeconfig: &Value, variables: &[(&str, &str)]| {
            let daemon = sandbox.start(command(&sandbox, mode, kubeconfig, variables));
            let flavor = format!("{mode}-{row}");
            cluster.apply("test", json!([kueue("ResourceFlavor", &flavor, json!({}))]));
            eventually("a watch brings the flavor", || daemon.get("/v1/state").to_string().contains(&flavor));
            daemon.terminate();
        };
        let (proxy, unused) = (Proxy::to(port), Proxy::to(port));
        let tunnel = format!("CONNECT 0.0.0.0:{port}");

        run(0, &remote, &[("HTTPS_PROXY", &format!("http://ann:p%40ss@{}", proxy.address))]);
        says(&proxy.take_requests(), &[&tunnel, &BASE64_STANDARD.encode("ann:p@ss")]);

        run(1, &inline, &[("https_proxy", &proxy.address), ("no_proxy", ",example.com")]);
        says(&proxy.take_requests(), &[&tunnel]);

        let own = with_cluster(&admin, json!({"proxy-url": format!("http://{}", proxy.address)}));
        run(2, &own, &[("HTTPS_PROXY", &unused.address), ("NO_PROXY", "*")]);
        says(&proxy.take_requests(), &[&format!("CONNECT 127.0.0.1:{port}")]);

        run(3, &remote, &[("HTTPS_PROXY", &unused.address), ("NO_PROXY", "example.com,0.0.0.0/8,")]);
        run(4, &admin, &[("HTTPS_PROXY", &unused.address)]);
        assert_eq!(unused.take_requests(), "");
    }
}

#[test]
fn a_proxy_that_fails_is_named_without_its_password() {
    let (sandbox, down) = (Sandbox::new(), format!("127.0.0.1:{}", free_port()));
    let kubeconfig = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": format!("https://{down}"), "insecure-skip-tls-verify": true}}],
    });
    for mode in ["record", "schedule"] {
        for (proxy, expected) in [
            (format!("http://ann:secret@{down}"), format!("through the proxy {down}")),
            (format!("ftp://ann:secret@{down}"), "proxy-url is not a proxy's address".into()),
            ("http://ann:secret@no spaces".into(), "proxy-url is not a proxy's address".into()),
        ] {
            let mut command = command(&sandbox, mode, &with_cluster(&kubeconfig, json!({"proxy-url": proxy})), &[]);
            let ran = Ran(command.args(["--data", "data", "--listen", "127.0.0.1:0"]).output().unwrap());
            ran.fails_with(&[&expected]);
            assert!(!ran.stderr().contains("secret"), "{}", ran.stderr());
        }
    }
}
