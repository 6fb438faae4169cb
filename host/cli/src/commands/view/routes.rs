//! What the viewer's server answers: the site, one dataset, and nothing else.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::http::StatusCode;
use include_dir::{Dir, include_dir};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tensormill::front::{ByteSource, Entry, Files, scheme_of};
use tensormill::{Dataset, Edit, Host};

use super::access::Access;
use super::http::Answer;

/// `cargo xtask site` writes it. Every file but the page itself is compressed with gzip.
static SITE: Dir = include_dir!("$CARGO_MANIFEST_DIR/site");
const PAGE: &str = include_str!("../../../site/index.html");

/// The page's own tag, which is given the dataset's name, its edits, and its path as typed.
const DATASET_TAG: &str = r#"<meta name="dataset" content="" />"#;

pub struct Routes {
    pub access: Access,
    pub dataset: Option<Shown>,
}

/// The dataset, which is served as `/TOKEN/dataset/NAME`.
pub struct Shown {
    name: String,
    typed: String,
    /// As JSON. The page makes them.
    edits: String,
    place: Place,
}

enum Place {
    Disk {
        root: PathBuf,
        follows_links: bool,
    },
    /// The command fetches for the page, which could neither sign a request nor be given a token.
    Remote(Arc<dyn ByteSource>),
}

impl Routes {
    pub fn answer(&self, host: &str, client: SocketAddr, path: &str) -> Answer {
        // Another site could point its own name at loopback, and then read what is served here.
        let name = host.rsplit_once(':').map_or(host, |(name, _port)| name);
        if !["127.0.0.1", "localhost", "[::1]"].iter().any(|it| name.eq_ignore_ascii_case(it)) {
            return refusal(StatusCode::FORBIDDEN, "this server answers only as localhost");
        }
        let path = percent_decode_str(path).decode_utf8_lossy();
        let mut parts = path.split('/').skip(1);
        let (secret, parts) = (parts.next().unwrap_or_default(), Vec::from_iter(parts));
        let has_token = self.access.is_token(secret);
        if (has_token && parts.is_empty()) || self.access.redeem(secret, client) {
            return Answer::Redirect(format!("/{}/", self.access.token));
        }
        if !has_token {
            let cause = "this viewer is private; open the whole address that `tensormill view` has \
                         printed, which is new each time";
            return refusal(StatusCode::FORBIDDEN, cause);
        }
        match (&parts[..], &self.dataset) {
            (["" | "index.html"], _) => self.page(),
            ([name], _) => site_file(name),
            (["dataset", name, key @ ..], Some(dataset)) if *name == dataset.name => {
                dataset.answer(key).unwrap_or_else(|error| match error.kind() {
                    ErrorKind::NotFound | ErrorKind::NotADirectory => not_found(),
                    ErrorKind::PermissionDenied => refusal(StatusCode::FORBIDDEN, error),
                    _ => refusal(StatusCode::INTERNAL_SERVER_ERROR, error),
                })
            }
            _ => not_found(),
        }
    }

    fn page(&self) -> Answer {
        let content = self.dataset.as_ref().map(|Shown { name, typed, edits, .. }| {
            let [name, path, edits] = [name, typed, edits].map(|it| percent_encoded(it));
            format!("name={name}&amp;path={path}&amp;edits={edits}")
        });
        let tag = DATASET_TAG.replace("\"\"", &format!("\"{}\"", content.unwrap_or_default()));
        Answer::Page(PAGE.replace(DATASET_TAG, &tag))
    }
}

fn site_file(name: &str) -> Answer {
    let media_type = mime_guess::from_path(name).first_raw().unwrap_or("application/octet-stream");
    let file = SITE.get_file(format!("{name}.gz"));
    file.map_or_else(not_found, |file| Answer::Compressed { media_type, gzip: file.contents() })
}

impl Shown {
    pub fn new(path: &Path, edits: &[Edit], follows_links: bool, host: &Host) -> Result<Self> {
        let json = serde_json::to_string(edits)?;
        if scheme_of(path).is_some() {
            let files = Files::find(path, None, host)?;
            check_showable(&files.dataset()?, edits)?;
            let name =
                files.origin.rsplit('/').find(|part| !part.is_empty()).unwrap_or("dataset").into();
            return Ok(Self {
                name,
                typed: files.origin,
                edits: json,
                place: Place::Remote(files.source),
            });
        }
        // Besides the early error, this keeps a slip such as `view ~` from serving a whole home.
        let typed = path.display().to_string();
        let mut start = Vec::new();
        let is_file = path.is_file() && File::open(path)?.take(8).read_to_end(&mut start).is_ok();
        if !(is_file && tensormill::perf::is_profile(&typed, &start)) {
            check_showable(&host.open(path)?, edits)?;
        }
        let root = path.canonicalize().context(typed.clone())?;
        let name = path.file_name().or(root.file_name()).unwrap_or("dataset".as_ref());
        Ok(Self {
            name: name.to_string_lossy().into(),
            typed,
            edits: json,
            place: Place::Disk { root, follows_links },
        })
    }

    fn answer(&self, key: &[&str]) -> io::Result<Answer> {
        let key = key.strip_suffix(&[""]).unwrap_or(key);
        let (root, follows_links) = match &self.place {
            Place::Disk { root, follows_links } => (root, follows_links),
            Place::Remote(source) => return of_remote(source, key.join("/")),
        };
        let mut path = root.clone();
        for part in key {
            let components = Vec::from_iter(Path::new(part).components());
            if !matches!(components[..], [Component::Normal(_)]) || part.contains('\0') {
                return Ok(not_found());
            }
            path.push(part);
        }
        let path = path.canonicalize()?;
        if !follows_links && !path.starts_with(root) {
            let cause = "it is a link that leaves the dataset; --follow-links allows those";
            return Ok(refusal(StatusCode::FORBIDDEN, cause));
        }
        match fs::metadata(&path)? {
            folder if folder.is_dir() => entries_of(&path).map(listing),
            // Opened here, since `ServeFile` answers 404 for a file that may not be read, and the page
            // would take that for an absent chunk.
            file if file.is_file() => File::open(&path).map(|_| Answer::File(path)),
            _ => Ok(not_found()),
        }
    }
}

fn check_showable(dataset: &Dataset, edits: &[Edit]) -> Result<()> {
    ensure!(dataset.sources().is_empty(), "the viewer shows no mixture; view each of its sources");
    Ok(dataset.edited(edits).map(drop)?)
}

fn of_remote(source: &Arc<dyn ByteSource>, key: String) -> io::Result<Answer> {
    if let Some(size) = source.size(&key)? {
        return Ok(Answer::Remote { source: source.clone(), key, size });
    }
    match source.list(&key) {
        Ok(entries) if !entries.is_empty() => Ok(listing(entries)),
        Err(error) if error.kind() != ErrorKind::Unsupported => Err(error),
        _ => Ok(not_found()),
    }
}

fn entries_of(folder: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // A link that leads nowhere is an absent file.
        let Ok(metadata) = fs::metadata(entry.path()) else { continue };
        entries.push(Entry {
            name: entry.file_name().to_string_lossy().into(),
            is_folder: metadata.is_dir(),
        });
    }
    Ok(entries)
}

/// An index of the kind that static servers make, so that the page has one way to read both.
fn listing(entries: Vec<Entry>) -> Answer {
    let mut page = String::from("<!doctype html>\n");
    for Entry { name, is_folder } in entries {
        let (name, slash) = (percent_encoded(&name), if is_folder { "/" } else { "" });
        page += &format!("<a href=\"{name}{slash}\">{name}</a>\n");
    }
    Answer::Page(page)
}

/// Percent-encodes every character that has a meaning in HTML or in an address.
fn percent_encoded(text: &str) -> String {
    const UNSAFE: &percent_encoding::AsciiSet =
        &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');
    utf8_percent_encode(text, UNSAFE).to_string()
}

fn refusal(status: StatusCode, cause: impl ToString) -> Answer {
    Answer::Refusal(status, cause.to_string())
}

fn not_found() -> Answer {
    refusal(StatusCode::NOT_FOUND, "there is no such file")
}
