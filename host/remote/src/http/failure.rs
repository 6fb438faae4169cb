//! Why a request has failed, in words that hold no secret.

use std::time::{Duration, SystemTime};
use std::{fmt, io};

use ureq::http::{HeaderMap, StatusCode};

/// It never quotes a reply's body, in which S3 repeats the request's token.
#[derive(Clone, Debug)]
pub struct Failure {
    message: String,
    pub kind: Kind,
    /// The headers of a reply that was a refusal.
    headers: Option<Box<HeaderMap>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Another try would fail too.
    Lasting,
    /// No connection could be made.
    Unreachable,
    /// The reply was cut, or did not come in time.
    Cut,
    Status(u16),
}

impl Failure {
    pub fn new(message: impl ToString) -> Self {
        Self::of_kind(Kind::Lasting, message)
    }

    pub fn of_kind(kind: Kind, message: impl ToString) -> Self {
        Self { message: message.to_string(), kind, headers: None }
    }

    pub fn changed() -> Self {
        Self::new("the file has changed since it was opened; open the dataset again")
    }

    pub fn of_status(status: StatusCode, headers: HeaderMap) -> Self {
        let message = format!("the server answered {status}");
        Self { message, kind: Kind::Status(status.as_u16()), headers: Some(headers.into()) }
    }

    pub fn adding(self, words: impl fmt::Display) -> Self {
        Self { message: format!("{}{words}", self.message), ..self }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.as_ref()?.get(name)?.to_str().ok()
    }

    pub fn is_absence(&self) -> bool {
        matches!(self.kind, Kind::Status(404 | 410))
    }

    pub fn is_denial(&self) -> bool {
        matches!(self.kind, Kind::Status(401 | 403))
    }

    pub fn may_pass(&self) -> bool {
        matches!(self.kind, Kind::Unreachable | Kind::Cut | Kind::Status(408 | 429 | 500 | 502..))
    }

    /// How long the server has asked to be left alone. The hub says so in `RateLimit`.
    pub fn named_wait(&self) -> Option<Duration> {
        let seconds = |text: &str| text.trim().parse().ok().map(Duration::from_secs);
        let until =
            |text| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
        let limit = self.header("ratelimit").filter(|_| self.kind == Kind::Status(429));
        let reset = || seconds(limit?.split(';').find_map(|it| it.trim().strip_prefix("t="))?);
        self.header("retry-after")
            .and_then(|text| seconds(text).or_else(|| until(text)))
            .or_else(reset)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl From<tensormill_core::Error> for Failure {
    fn from(error: tensormill_core::Error) -> Self {
        Self::new(error)
    }
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        Self::other(failure)
    }
}

/// An error from reading a reply.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::of_kind(Kind::Cut, "the reply was cut short"),
            _ => Self::of_kind(Kind::Cut, error),
        })
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        use io::ErrorKind::{ConnectionRefused, HostUnreachable, InvalidData, NetworkUnreachable};
        use ureq::Error::*;
        match error {
            Timeout(ureq::Timeout::Connect | ureq::Timeout::Resolve)
            | HostNotFound
            | ConnectionFailed => {
                Self::of_kind(Kind::Unreachable, format!("the server cannot be reached: {error}"))
            }
            Timeout(_) => Self::of_kind(Kind::Cut, "the server did not answer in time"),
            // A certificate that is not trusted.
            Io(error) if error.kind() == InvalidData => Self::new(error),
            Io(error)
                if matches!(
                    error.kind(),
                    ConnectionRefused | HostUnreachable | NetworkUnreachable
                ) || error.to_string().contains("lookup address") =>
            {
                Self::of_kind(Kind::Unreachable, format!("the server cannot be reached: {error}"))
            }
            Io(error) => error.into(),
            Protocol(_) | BodyStalled | ConnectProxyFailed(_) => Self::of_kind(Kind::Cut, error),
            // These would quote the address.
            BadUri(_) | Http(_) => Self::new("the address or a token is malformed"),
            other => Self::new(other),
        }
    }
}
