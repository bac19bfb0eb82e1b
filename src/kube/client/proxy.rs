//! Chooses the proxy through which to reach the API server, as kubectl does.
//!
//! The client library's own choice differs: it lets `NO_PROXY` override a kubeconfig, does not match subdomains, sends
//! loopback through the proxy, and uses none inside a pod.

use std::net::IpAddr;

use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;

use crate::kube::KubeError;

const SCHEMES: [&str; 4] = ["http", "https", "socks5", "socks5h"];

/// Everything that can name a proxy or rule one out. An empty text is a setting that is absent.
#[derive(Default)]
pub(super) struct ProxySettings {
    proxy_url: String,
    https_proxy: String,
    no_proxy: String,
}

impl ProxySettings {
    /// `proxy_url` is the kubeconfig's.
    pub fn from_environment(proxy_url: Option<String>) -> Self {
        let variable = |name: &str| {
            let mut values = [name.into(), name.to_lowercase()].into_iter().flat_map(std::env::var);
            values.find(|value| !value.is_empty()).unwrap_or_default()
        };
        Self {
            proxy_url: proxy_url.unwrap_or_default(),
            https_proxy: variable("HTTPS_PROXY"),
            no_proxy: variable("NO_PROXY"),
        }
    }

    /// The proxy for `server`, or `None` to connect directly.
    pub fn choose(&self, server: &Uri) -> Result<Option<Uri>, KubeError> {
        if !self.proxy_url.is_empty() {
            parse(&self.proxy_url, "the kubeconfig's proxy-url").map(Some)
        } else if self.https_proxy.is_empty() || server.scheme_str() != Some("https") || self.exempts(server) {
            Ok(None)
        } else {
            parse(&self.https_proxy, "HTTPS_PROXY").map(Some)
        }
    }

    fn exempts(&self, server: &Uri) -> bool {
        let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        // The matcher knows neither ports nor a leading `*.`.
        let port = format!(":{}", server.port_u16().unwrap_or(443));
        let entries = self.no_proxy.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let entries: Vec<&str> = entries
            .map(|entry| entry.strip_suffix(&port).unwrap_or(entry).trim_matches(['[', ']']))
            .map(|entry| entry.strip_prefix('*').filter(|domain| domain.starts_with('.')).unwrap_or(entry))
            .collect();
        let matcher = Matcher::builder().https("http://any-proxy").no(entries.join(",")).build_lossy();
        is_loopback || entries.contains(&"*") || matcher.intercept(server).is_none()
    }
}

/// The error does not quote the text, which may hold a password.
fn parse(text: &str, source: &'static str) -> Result<Uri, KubeError> {
    let url = if text.contains("://") { text.parse::<Uri>() } else { format!("http://{text}").parse() };
    let is_usable = |url: &Uri| {
        url.scheme_str().is_some_and(|scheme| SCHEMES.contains(&scheme))
            && url.host().is_some_and(|host| !host.is_empty())
    };
    url.ok().filter(is_usable).ok_or(KubeError::BadProxy(source))
}

/// A proxy's host and port, without its user and password.
pub(super) fn address(proxy: &Uri) -> &str {
    proxy.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(settings: &ProxySettings, server: &str) -> Option<String> {
        settings.choose(&server.parse().unwrap()).unwrap().map(|proxy| proxy.to_string())
    }

    #[test]
    fn no_proxy_exempts_what_it_does_for_kubectl() {
        for (no_proxy, server, is_direct) in [
            ("", "https://api.example.com", false),
            (",", "https://api.example.com", false),
            ("example.com", "https://api.example.com", true),
            ("example.com", "https://api.notexample.com", false),
            (",other, .example.com,", "https://api.example.com", true),
            ("*.example.com", "https://api.example.com", true),
            ("api.example.com:6443", "https://api.example.com:6443", true),
            ("api.example.com:6443", "https://api.example.com", false),
            ("10.0.0.0/8", "https://10.96.0.1", true),
            ("10.0.0.0/16", "https://10.96.0.1", false),
            ("fd00::/8", "https://[fd00::1]", true),
            ("[fd00::1]:443", "https://[fd00::1]", true),
            ("*", "https://10.96.0.1", true),
            ("", "https://127.0.0.1:6443", true),
            ("", "https://localhost:6443", true),
            ("", "http://api.example.com", true),
        ] {
            let settings =
                ProxySettings { https_proxy: "proxy:3128".into(), no_proxy: no_proxy.into(), ..Default::default() };
            let expected = (!is_direct).then_some("http://proxy:3128/");
            assert_eq!(chosen(&settings, server).as_deref(), expected, "{no_proxy:?} for {server}");
        }
    }

    #[test]
    fn a_kubeconfigs_proxy_counts_before_both_variables() {
        let settings =
            ProxySettings { proxy_url: "socks5://own:1080".into(), https_proxy: "other".into(), no_proxy: "*".into() };
        assert_eq!(chosen(&settings, "https://localhost").as_deref(), Some("socks5://own:1080/"));
    }
}
