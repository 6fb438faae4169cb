//! Requests, with redirects, retries and an ear for Ctrl-C.

mod failure;
mod proxy;

use std::io::{self, Cursor, Read};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use tensormill_core::{Error, Observer, REMOTE_CONNECTIONS, text};
use tensormill_process::{POLL_INTERVAL, go_on, receive, unique};
use ureq::http::{self, HeaderMap, HeaderValue, Method, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};
use url::Url;

pub use failure::{Failure, Kind};

const RETRY_VARIABLE: &str = "TENSORMILL_RETRY_SECONDS";
const USUAL_PATIENCE: Duration = Duration::from_secs(120);
/// A server that has never answered is more likely mistyped than down.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
/// A wait that the server names may be this many times as long. The hub counts in five minutes.
const NAMED_WAIT_FACTOR: u32 = 5;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const MOST_REDIRECTS: usize = 10;
const CHUNK_BYTES: u64 = 256 << 10;
const MOST_DOCUMENT_BYTES: u64 = 256_000_000;
/// Only these follow a redirect to another host.
const HARMLESS_HEADERS: [&str; 2] = ["range", "accept-encoding"];

pub struct Client {
    /// With the process that its connections belong to.
    agent: Mutex<(u32, Agent)>,
    patience: Duration,
    has_had_reply: AtomicBool,
    pub observer: Arc<dyn Observer>,
}

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// A reply that is a success.
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Where the redirects have led.
    pub url: Url,
    pub body: Body,
}

/// Bytes from the thread that reads a reply. An empty chunk is the end.
pub struct Body {
    chunks: Receiver<Result<Vec<u8>, Failure>>,
    chunk: Cursor<Vec<u8>>,
    has_ended: bool,
    observer: Arc<dyn Observer>,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        let plain = [(http::header::ACCEPT_ENCODING, HeaderValue::from_static("identity"))];
        Self { method, url, headers: HeaderMap::from_iter(plain), body: Vec::new() }
    }

    pub fn with(mut self, name: &'static str, value: Option<&str>) -> Result<Self, Failure> {
        if let Some(value) = value {
            let malformed = |_| Failure::new(format!("the value for '{name}' is malformed"));
            self.headers.insert(name, HeaderValue::from_str(value).map_err(malformed)?);
        }
        Ok(self)
    }

    /// The same request for another address. Tokens stay with the scheme, host and port.
    pub fn moved_to(mut self, url: Url) -> Self {
        if url.origin() != self.url.origin() {
            let kept = self.headers.iter().filter(|it| HARMLESS_HEADERS.contains(&it.0.as_str()));
            self.headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
            self.body.clear();
        }
        Self { url, ..self }
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The whole body, which must be small.
    pub fn bytes(&mut self) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        match (&mut self.body).take(MOST_DOCUMENT_BYTES + 1).read_to_end(&mut bytes)? as u64 {
            ..=MOST_DOCUMENT_BYTES => Ok(bytes),
            _ => Err(Failure::new(format!(
                "the reply has over {}",
                text::bytes(MOST_DOCUMENT_BYTES)
            ))),
        }
    }
}

impl Read for Body {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 && !self.has_ended {
            let chunk = receive(&self.chunks, &*self.observer).map_err(Failure::new)?;
            self.chunk = Cursor::new(chunk.ok_or(io::ErrorKind::UnexpectedEof)??);
            self.has_ended = self.chunk.get_ref().is_empty();
        }
        self.chunk.read(into)
    }
}

fn new_agent(patience: Duration) -> Agent {
    #[allow(deprecated, reason = "the alternative adds minutes of C to every build")]
    let cryptography = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(cryptography));
    let silence = Some((patience / 4).max(Duration::from_millis(500)));
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("tensormill/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .max_idle_connections(REMOTE_CONNECTIONS * 2)
        .max_idle_connections_per_host(REMOTE_CONNECTIONS)
        .timeout_connect(silence)
        .timeout_per_read(silence);
    config.build().new_agent()
}

/// Makes one request, and passes its reply on until nobody listens.
fn exchange(
    agent: &Agent,
    Request { method, url, headers, body }: Request,
    proxy: Option<Proxy>,
    head: &SyncSender<Result<http::response::Parts, Failure>>,
    chunks: &SyncSender<Result<Vec<u8>, Failure>>,
) -> Result<(), Failure> {
    let mut request = http::Request::builder().method(method).uri(url.as_str());
    request.headers_mut().into_iter().for_each(|own| own.clone_from(&headers));
    let reply = if body.is_empty() {
        let request = request.body(()).map_err(ureq::Error::Http)?;
        agent.run(agent.configure_request(request).proxy(proxy).build())
    } else {
        let request = request.body(body).map_err(ureq::Error::Http)?;
        agent.run(agent.configure_request(request).proxy(proxy).build())
    };
    let (parts, body) = reply?.into_parts();
    let (mut reader, mut goes_on) = (body.into_reader(), head.send(Ok(parts)).is_ok());
    while goes_on {
        let mut chunk = Vec::new();
        let read = (&mut reader).take(CHUNK_BYTES).read_to_end(&mut chunk);
        goes_on = !chunk.is_empty() || read.is_err();
        if !chunk.is_empty() || read.is_ok() {
            goes_on &= chunks.send(Ok(chunk)).is_ok();
        }
        if let Err(error) = read {
            goes_on = false;
            let _ = chunks.send(Err(ureq::Error::from(error).into()));
        }
    }
    Ok(())
}

impl Client {
    pub fn new(observer: Arc<dyn Observer>) -> Result<Self, Failure> {
        let patience = crate::variable(RETRY_VARIABLE).map_or(Some(USUAL_PATIENCE), |seconds| {
            Duration::try_from_secs_f32(seconds.parse::<f32>().ok()?.min(1e7)).ok()
        });
        let patience = patience
            .ok_or_else(|| Failure::new(format!("{RETRY_VARIABLE} is no number of seconds")))?;
        let agent = Mutex::new((std::process::id(), new_agent(patience)));
        Ok(Self { agent, patience, has_had_reply: false.into(), observer })
    }

    /// On a connection from before a fork, two processes would get each other's replies.
    fn agent(&self) -> Agent {
        let mut agent = self.agent.lock().unwrap_or_else(PoisonError::into_inner);
        if agent.0 != std::process::id() {
            *agent = (std::process::id(), new_agent(self.patience));
        }
        agent.1.clone()
    }

    /// Makes a request once, and follows its redirects.
    pub fn send(&self, mut request: Request) -> Result<Reply, Failure> {
        for _ in 0..MOST_REDIRECTS {
            let (agent, own, proxy) =
                (self.agent(), request.clone(), proxy::for_url(&request.url)?);
            let ((to_head, head), (to_body, chunks)) = (sync_channel(1), sync_channel(4));
            let work = move || {
                if let Err(failure) = exchange(&agent, own, proxy, &to_head, &to_body) {
                    let _ = to_head.send(Err(failure));
                }
            };
            thread::Builder::new().name("tensormill-request".into()).spawn(work)?;
            let head = receive(&head, &*self.observer)?;
            let http::response::Parts { status, headers, .. } =
                head.ok_or_else(|| Failure::new("the request has failed"))??;
            self.has_had_reply.store(true, Relaxed);

            let location =
                headers.get("location").and_then(|it| request.url.join(it.to_str().ok()?).ok());
            match location.filter(|_| status.is_redirection()) {
                Some(url) if ["https", request.url.scheme()].contains(&url.scheme()) => {
                    request = request.moved_to(url);
                }
                Some(url) => {
                    return Err(Failure::new(format!(
                        "the server redirects to {}://",
                        url.scheme()
                    )));
                }
                None if status.is_success() => {
                    // Some servers, such as rclone's, answer 200 with a part.
                    let is_part = headers.contains_key("content-range");
                    let status = if is_part { StatusCode::PARTIAL_CONTENT } else { status };
                    let (chunk, observer) = (Cursor::default(), self.observer.clone());
                    let body = Body { chunks, chunk, has_ended: false, observer };
                    return Ok(Reply { status, headers, url: request.url, body });
                }
                None => return Err(Failure::of_status(status, headers)),
            }
        }
        Err(Failure::new("the server redirects in a circle"))
    }

    /// Tries again after each failure that may pass, with pauses that grow.
    pub fn retrying<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (start, mut pause, mut tries) = (Instant::now(), SHORTEST_PAUSE, 0);
        loop {
            let failure = match attempt() {
                Err(failure) if failure.may_pass() => failure,
                outcome => return outcome,
            };
            // Ranks that have failed together must not all come back together.
            let spread = pause.mul_f32(0.5 + (unique() % 1024) as f32 / 1024.0);
            let (wait, patience) = match failure.named_wait() {
                Some(wait) => (wait.saturating_add(spread), self.patience * NAMED_WAIT_FACTOR),
                None if failure.kind == Kind::Unreachable && !self.has_had_reply.load(Relaxed) => {
                    (spread, self.patience.min(FIRST_PATIENCE))
                }
                None => (spread, self.patience),
            };
            (tries, pause) = (tries + 1, LONGEST_PAUSE.min(pause * 2));
            if start.elapsed().saturating_add(wait) > patience {
                let (tries, seconds) = (text::counted(tries, "attempt"), start.elapsed().as_secs());
                // It has had its retries, also if an outer loop would give it more.
                return Err(Failure::new(format!("{failure} ({tries} in {seconds} s)")));
            }
            if wait > LONGEST_PAUSE * 2 {
                self.observer
                    .warn(&format!("{failure}, and asks for a wait of {} s", wait.as_secs()));
            }
            let end = Instant::now() + wait;
            while let Some(left) = end.checked_duration_since(Instant::now()) {
                go_on(&*self.observer)?;
                thread::sleep(left.min(POLL_INTERVAL));
            }
        }
    }

    /// A small document, and the reply that it came in.
    pub fn document(&self, request: &Request) -> Result<(Vec<u8>, Reply), Failure> {
        self.retrying(|| {
            let mut reply = self.send(request.clone())?;
            Ok((reply.bytes()?, reply))
        })
    }
}

/// Starts to download a whole file. Returns its bytes, and its size if the server has said that.
pub fn download(
    url: &str,
    observer: Arc<dyn Observer>,
) -> Result<(impl Read + use<>, Option<u64>), Error> {
    let start = || {
        let (client, url) = (Client::new(observer)?, Url::parse(url).map_err(Failure::new)?);
        client.retrying(|| client.send(Request::new(Method::GET, url.clone())))
    };
    let reply = start().map_err(|failure| Error::file(crate::without_secrets(url), failure))?;
    let size = reply.header("content-length").and_then(|it| it.parse().ok());
    Ok((reply.body, size))
}
