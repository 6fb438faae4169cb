//! Serving the viewer's routes over HTTP.

use std::io;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, HOST, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use mime_guess::mime::APPLICATION_OCTET_STREAM;
use tower_http::services::ServeFile;

use super::routes::Routes;

/// The last two headers keep other sites from loading a dataset's file as a script or an image.
const HEADERS: [(HeaderName, &str); 3] = [
    (CACHE_CONTROL, "no-store"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

pub enum Answer {
    Bytes {
        media_type: &'static str,
        bytes: Vec<u8>,
    },
    /// A client may ask for a part of the file.
    File(PathBuf),
    Refusal(StatusCode, String),
}

/// Answers requests until the process ends.
pub fn serve(listener: TcpListener, routes: Routes) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        // The page reads many small ranges, one after another.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        axum::serve(listener, get(respond).with_state(Arc::new(routes)).into_make_service()).await
    })
}

async fn respond(State(routes): State<Arc<Routes>>, request: Request) -> Response {
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let response = match routes.answer(host, request.uri().path()) {
        Answer::Bytes { media_type, bytes } => {
            ([(CONTENT_TYPE, media_type)], bytes).into_response()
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
