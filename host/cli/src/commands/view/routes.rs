//! What the viewer's server answers: the site, one dataset, and nothing else.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::http::StatusCode;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tensormill::Host;
use tensormill::front::{ByteSource, Entry, Files, scheme_of};

use super::http::Answer;

/// The page's own tag, which is given the dataset's name and its path as the user typed it.
const DATASET_TAG: &str = r#"<meta name="dataset" content="" />"#;

pub struct Routes {
    pub site: &'static [(&'static str, &'static [u8])],
    pub dataset: Option<Shown>,
}

/// The dataset, which is served as `/dataset/NAME`.
pub struct Shown {
    name: String,
    typed: String,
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
    pub fn answer(&self, host: &str, path: &str) -> Answer {
        // Another site could point its own name at loopback, and then read what is served here.
        let name = host.rsplit_once(':').map_or(host, |(name, _port)| name);
        if !["127.0.0.1", "localhost", "[::1]"].iter().any(|it| name.eq_ignore_ascii_case(it)) {
            return refusal(StatusCode::FORBIDDEN, "this server answers only as localhost");
        }
        let path = percent_decode_str(path).decode_utf8_lossy();
        match (&Vec::from_iter(path.split('/'))[..], &self.dataset) {
            (["", "" | "index.html"], _) => self.page(),
            (["", name], _) => self.site_file(name),
            (["", "dataset", name, key @ ..], Some(dataset)) if *name == dataset.name => {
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
        match (self.site_file("index.html"), &self.dataset) {
            (Answer::Bytes { bytes, .. }, Some(Shown { name, typed, .. })) => {
                let content = format!(
                    "\"name={}&amp;path={}\"",
                    percent_encoded(name),
                    percent_encoded(typed)
                );
                let tag = DATASET_TAG.replace("\"\"", &content);
                let bytes = String::from_utf8_lossy(&bytes).replace(DATASET_TAG, &tag).into();
                Answer::Bytes { media_type: HTML, bytes }
            }
            (page, _) => page,
        }
    }

    fn site_file(&self, name: &str) -> Answer {
        let Some((_, bytes)) = self.site.iter().find(|(own, _)| *own == name) else {
            return not_found();
        };
        let media_type =
            mime_guess::from_path(name).first_raw().unwrap_or("application/octet-stream");
        Answer::Bytes { media_type, bytes: bytes.to_vec() }
    }
}

const HTML: &str = "text/html; charset=utf-8";

impl Shown {
    pub fn new(path: &Path, follows_links: bool, host: &Host) -> Result<Self> {
        if scheme_of(path).is_some() {
            let files = Files::find(path, None, host)?;
            files.dataset()?;
            let name =
                files.origin.rsplit('/').find(|part| !part.is_empty()).unwrap_or("dataset").into();
            return Ok(Self { name, typed: files.origin, place: Place::Remote(files.source) });
        }
        // Besides the early error, this keeps a slip such as `view ~` from serving a whole home.
        let typed = path.display().to_string();
        let mut start = Vec::new();
        let is_file = path.is_file() && File::open(path)?.take(8).read_to_end(&mut start).is_ok();
        if !(is_file && tensormill::perf::is_profile(&typed, &start)) {
            host.open(path)?;
        }
        let root = path.canonicalize().context(typed.clone())?;
        let name = path.file_name().or(root.file_name()).unwrap_or("dataset".as_ref());
        Ok(Self {
            name: name.to_string_lossy().into(),
            typed,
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
    Answer::Bytes { media_type: HTML, bytes: page.into() }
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
