//! A server's URL. No message here quotes it, since it may hold a password.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{env, fs};

use redis::{ClientTlsConfig, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, TlsCertificates};
use tensormill_core::{Error, Result, text};

use crate::node::Place;

const SCHEMES: [&str; 4] = ["redis", "rediss", "valkey", "valkeys"];
/// The URL's options, under redis-py's names, so that one URL serves both clients.
const OPTIONS: [&str; 4] = ["socket_timeout", "ssl_ca_certs", "ssl_certfile", "ssl_keyfile"];
const PASSWORD_VARIABLE: &str = "TENSORMILL_KV_PASSWORD";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Where a server is, and how to log in.
pub struct Address {
    /// The URL without its user, password and options.
    pub name: String,
    /// The option `store`, which tells apart the user stores of one server.
    pub store: Option<String>,
    pub(crate) place: Place,
    pub(crate) info: ConnectionInfo,
    /// Present if the connection is to use TLS.
    pub(crate) certificates: Option<TlsCertificates>,
    pub(crate) timeout: Duration,
}

/// A mistyped URL counts too. As a file's name it would end up on the disk, password and all.
pub fn is_url(location: &str) -> bool {
    location.contains("://")
        || location.split_once(':').is_some_and(|(scheme, _)| SCHEMES.contains(&scheme))
}

impl Address {
    /// Reads a URL, and the certificates that it names.
    pub fn parse(url: &str) -> Result<Self> {
        let malformed = || {
            Error::usage(
                "a store's URL is written redis://[USER:PASSWORD@]HOST[:PORT][/DB], or rediss:// \
                 for TLS, with any of @ / ? # in the password percent-encoded",
            )
        };
        let url = redis::parse_redis_url(url).filter(|url| SCHEMES.contains(&url.scheme()));
        // With an unescaped `#` or `?` in a password, a part of the password would pass for the
        // host.
        let url =
            url.filter(|url| url.fragment().is_none() && !url.query().unwrap_or("").contains('@'));
        let url = url.ok_or_else(malformed)?;
        let mut info = url.clone().into_connection_info().map_err(|_| malformed())?;
        if let (None, Ok(password)) = (url.password(), env::var(PASSWORD_VARIABLE)) {
            let settings = info.redis_settings().clone().set_password(password);
            info = info.set_redis_settings(settings);
        }
        let name =
            format!("{}://{}{}", url.scheme(), info.addr(), url.path().trim_end_matches('/'));

        let place = match info.addr() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                (host.clone(), *port)
            }
            _ => return Err(malformed()),
        };
        let mut options = Options(url.query_pairs().into_owned().collect());
        let store = options.0.remove("store");
        let is_tls = matches!(info.addr(), ConnectionAddr::TcpTls { .. });
        options.check(is_tls).map_err(|cause| Error::usage(format!("{name}: {cause}")))?;
        let certificates = is_tls.then(|| options.certificates()).transpose()?;
        Ok(Self { name, store, place, info, certificates, timeout: options.timeout()? })
    }
}

struct Options(BTreeMap<String, String>);

impl Options {
    fn check(&self, is_tls: bool) -> Result<(), String> {
        self.0.keys().try_for_each(|name| match name.as_str() {
            name if !OPTIONS.contains(&name) => {
                Err(format!("there is no option '{name}'; {}", text::suggest(name, OPTIONS)))
            }
            name if name.starts_with("ssl_") && !is_tls => Err(format!("{name} needs rediss://")),
            _ => Ok(()),
        })
    }

    fn timeout(&self) -> Result<Duration> {
        let Some(text) = self.0.get("socket_timeout") else { return Ok(DEFAULT_TIMEOUT) };
        let timeout =
            text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let wrong = || Error::usage(format!("socket_timeout is a number of seconds, not '{text}'"));
        timeout.filter(|timeout| !timeout.is_zero()).ok_or_else(wrong)
    }

    fn certificates(&self) -> Result<TlsCertificates> {
        let read = |option: &str| {
            let contents = |path| fs::read(path).map_err(|error| Error::file(path, error));
            self.0.get(option).map(contents).transpose()
        };
        let client_tls = match (read("ssl_certfile")?, read("ssl_keyfile")?) {
            (None, Some(_)) => return Err(Error::usage("ssl_keyfile needs ssl_certfile")),
            (None, None) => None,
            (Some(client_cert), key) => {
                let client_key = key.unwrap_or_else(|| client_cert.clone());
                Some(ClientTlsConfig { client_cert, client_key })
            }
        };
        Ok(TlsCertificates { client_tls, root_cert: read("ssl_ca_certs")? })
    }
}
