//! As much of HTTP/1.1 as a browser needs to read files in ranges.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::thread;
use std::time::Duration;

const MOST_HEAD_BYTES: u64 = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Request<'a> {
    /// Without its query, and still percent-encoded.
    pub path: &'a str,
    pub host: &'a str,
}

pub enum Response {
    Bytes {
        media_type: &'static str,
        bytes: Vec<u8>,
    },
    /// A client may ask for a part of it.
    File(File),
    Refusal {
        status: &'static str,
        cause: String,
    },
}

impl Response {
    pub fn refusal(status: &'static str, cause: impl ToString) -> Self {
        Self::Refusal { status, cause: cause.to_string() }
    }
}

/// Gives each connection a thread, for ever.
pub fn serve(listener: &TcpListener, answer: impl Fn(Request<'_>) -> Response + Sync) -> ! {
    thread::scope(|scope| {
        loop {
            let answer = &answer;
            let served = listener.accept().and_then(|(stream, _)| {
                thread::Builder::new().spawn_scoped(scope, move || converse(&stream, answer))
            });
            // Files or threads have run out, and will come free.
            if served.is_err() {
                thread::sleep(Duration::from_millis(50));
            }
        }
    })
}

fn converse(stream: &TcpStream, answer: impl Fn(Request<'_>) -> Response) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let mut reader = BufReader::new(stream);
    loop {
        let (mut head, mut limited) = (Vec::new(), reader.by_ref().take(MOST_HEAD_BYTES));
        while limited.read_until(b'\n', &mut head)? > "\r\n".len() {}
        if head.is_empty() {
            return Ok(());
        }
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        if !request.parse(&head).is_ok_and(|status| status.is_complete()) {
            return hang_up(stream, "400 Bad Request");
        }
        let Some(method @ ("GET" | "HEAD")) = request.method else {
            return hang_up(stream, "405 Method Not Allowed");
        };
        let header = |name: &str| {
            let header = request.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name));
            header.and_then(|header| str::from_utf8(header.value).ok()).unwrap_or_default()
        };
        let path = request.path.and_then(|target| target.split('?').next()).unwrap_or_default();
        let response = answer(Request { path, host: header("host") });
        send(stream, response, header("range"), method == "GET")?;
        if request.version == Some(0) || header("connection").eq_ignore_ascii_case("close") {
            return Ok(());
        }
    }
}

/// For a request that may have a body, after which the next one could not be found.
fn hang_up(mut stream: &TcpStream, status: &str) -> io::Result<()> {
    let headers = "Allow: GET, HEAD\r\nContent-Length: 0\r\nConnection: close";
    stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n").as_bytes())
}

fn send(stream: &TcpStream, response: Response, range: &str, has_body: bool) -> io::Result<()> {
    let mut more = String::new();
    let (status, media_type, len, mut body): (_, _, _, Box<dyn Read>) = match response {
        Response::Bytes { media_type, bytes } => {
            ("200 OK", media_type, bytes.len() as u64, Box::new(io::Cursor::new(bytes)))
        }
        Response::Refusal { status, cause } => (
            status,
            "text/plain; charset=utf-8",
            cause.len() as u64,
            Box::new(io::Cursor::new(cause)),
        ),
        Response::File(mut file) => {
            let size = file.metadata()?.len();
            let (status, part) = match requested(range, size) {
                None => ("200 OK", 0..size),
                Some(part) if part.is_empty() => {
                    more = format!("Content-Range: bytes */{size}\r\n");
                    ("416 Range Not Satisfiable", 0..0)
                }
                Some(part) => {
                    more =
                        format!("Content-Range: bytes {}-{}/{size}\r\n", part.start, part.end - 1);
                    ("206 Partial Content", part)
                }
            };
            more += "Accept-Ranges: bytes\r\n";
            file.seek(SeekFrom::Start(part.start))?;
            let len = part.end - part.start;
            (status, "application/octet-stream", len, Box::new(file.take(len)))
        }
    };
    let mut out = BufWriter::new(stream);
    // The last two keep other sites' pages from loading a dataset's file as a script or an image.
    write!(
        out,
        "HTTP/1.1 {status}\r\nContent-Type: {media_type}\r\nContent-Length: {len}\r\n{more}\
         Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n\
         Cross-Origin-Resource-Policy: same-origin\r\n\r\n"
    )?;
    if has_body && io::copy(&mut body, &mut out)? < len {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    out.flush()
}

/// The part of a file that a `Range` header asks for, unless it is one that may be ignored.
fn requested(header: &str, size: u64) -> Option<Range<u64>> {
    let (first, last) = header.trim().strip_prefix("bytes=")?.split_once('-')?;
    match (first, last) {
        ("", len) => Some(size.saturating_sub(len.parse().ok()?)..size),
        (first, "") => Some(first.parse().ok()?..size),
        (first, last) => {
            Some(first.parse().ok()?..last.parse::<u64>().ok()?.saturating_add(1).min(size))
        }
    }
}
