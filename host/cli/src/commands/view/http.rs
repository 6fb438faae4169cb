//! Serving the viewer's routes over HTTP.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_ENCODING, CONTENT_RANGE, CONTENT_TYPE, HOST, RANGE, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderName, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use mime_guess::mime::APPLICATION_OCTET_STREAM;
use tensormill::front::ByteSource;
use tokio::task::{JoinError, spawn_blocking};
use tower_http::services::ServeFile;

use super::routes::Routes;

/// The last two headers keep other sites from loading a dataset's file as a script or an image.
const HEADERS: [(HeaderName, &str); 4] = [
    (CACHE_CONTROL, "no-store"),
    // A worker's own address holds the token, and it may read from other servers.
    (REFERRER_POLICY, "no-referrer"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// A player that asks for all the rest of a remote file gets this much, and then asks again.
const OPEN_RANGE_BYTES: u64 = 4 << 20;

pub enum Answer {
    Page(String),
    Redirect(String),
    Compressed {
        media_type: &'static str,
        gzip: &'static [u8],
    },
    /// A client may ask for a part of the file.
    File(PathBuf),
    /// A file on another server.
    Remote {
        source: Arc<dyn ByteSource>,
        key: String,
        size: u64,
    },
    Refusal(StatusCode, String),
}

/// Answers requests until the process ends.
pub fn serve(listener: TcpListener, routes: Routes) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        // The page reads many small ranges, one after another.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let service = get(respond).with_state(Arc::new(routes));
        axum::serve(listener, service.into_make_service_with_connect_info::<SocketAddr>()).await
    })
}

async fn respond(
    State(routes): State<Arc<Routes>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    request: Request,
) -> Response {
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let (host, path) = (host.to_owned(), request.uri().path().to_owned());
    let answer = spawn_blocking(move || routes.answer(&host, client, &path)).await;
    let failed =
        |error: JoinError| Answer::Refusal(StatusCode::INTERNAL_SERVER_ERROR, error.to_string());
    let response = match answer.unwrap_or_else(failed) {
        Answer::Remote { source, key, size } => {
            let range =
                request.headers().get(RANGE).and_then(|it| it.to_str().ok()).map(String::from);
            let part =
                spawn_blocking(move || part_of(&*source, &key, size, range.as_deref())).await;
            part.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
        }
        Answer::Page(page) => Html(page).into_response(),
        Answer::Redirect(path) => Redirect::to(&path).into_response(),
        Answer::Compressed { media_type, gzip } => {
            ([(CONTENT_TYPE, media_type), (CONTENT_ENCODING, "gzip")], gzip).into_response()
        }
        Answer::Refusal(status, cause) => (status, cause).into_response(),
        Answer::File(path) => {
            match ServeFile::new_with_mime(path, &APPLICATION_OCTET_STREAM).try_call(request).await
            {
                Ok(response) => response.map(Body::new),
                Err(error) => {
                    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response()
                }
            }
        }
    };
    (HEADERS, response).into_response()
}

fn part_of(source: &dyn ByteSource, key: &str, size: u64, range: Option<&str>) -> Response {
    let bounds = range.and_then(|it| it.strip_prefix("bytes=")?.split_once('-'));
    let (start, end) = match bounds.map(|(first, last)| (first.parse::<u64>(), last.parse::<u64>()))
    {
        Some((Ok(first), Ok(last))) => (first, last.saturating_add(1).min(size)),
        Some((Err(_), Ok(count))) => (size.saturating_sub(count), size),
        Some((Ok(first), Err(_))) => (first, first.saturating_add(OPEN_RANGE_BYTES).min(size)),
        _ => (0, OPEN_RANGE_BYTES.min(size)),
    };
    if start >= end {
        return StatusCode::RANGE_NOT_SATISFIABLE.into_response();
    }
    let mut bytes = vec![0; (end - start) as usize];
    let headers = [
        (CONTENT_TYPE, APPLICATION_OCTET_STREAM.to_string()),
        (CONTENT_RANGE, format!("bytes {start}-{}/{size}", end - 1)),
    ];
    match source.read_at(key, start, &mut bytes) {
        Ok(()) => (StatusCode::PARTIAL_CONTENT, headers, bytes).into_response(),
        Err(error) => (StatusCode::BAD_GATEWAY, error.to_string()).into_response(),
    }
}
