//! A plain web server, which need not list folders or know ranges.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use percent_encoding::percent_decode_str;
use tensormill_core::sharing::hash;
use tensormill_formats::{Entry, list_keys};
use ureq::http::Method;
use url::Url;

use super::{Found, Object, Part, Service, as_change, extent, part_of, range_header};
use crate::http::{Client, Failure, Kind, Reply, Request};

/// What the title of a folder's page starts with, in Apache, nginx, rclone and Python's server.
const INDEX_TITLES: [&str; 2] = ["<title>Index of ", "<title>Directory listing "];

struct Web {
    client: Arc<Client>,
    root: Url,
    authorization: Option<String>,
    /// Stands for one opening, and for the processes that it is passed to.
    opening: String,
    /// When that was, by the server's clock.
    opened: OnceLock<SystemTime>,
    /// Set once the server has refused to list a folder: the nodes of a Zarr store, if it names them.
    described: OnceLock<BTreeMap<String, ()>>,
    /// The first file that was found. Once it is gone, an absence means that the dataset is.
    witness: OnceLock<String>,
}

fn time_in(text: Option<&str>) -> Option<SystemTime> {
    httpdate::parse_http_date(text?).ok()
}

pub fn open(mut root: Url, pin: Option<&str>, client: &Arc<Client>) -> Result<Found, Failure> {
    let user = [root.username(), root.password().unwrap_or_default()].join(":");
    let user = base64::prelude::BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&user)));
    let authorization =
        (root.username() != "" || root.password().is_some()).then(|| format!("Basic {user}"));
    let _ = (root.set_username(""), root.set_password(None), root.set_fragment(None));
    let pin = pin.and_then(|pin| pin.split_once('-'));
    let opening =
        pin.map_or_else(|| format!("{:x}", tensormill_process::unique()), |it| it.0.into());
    let web = Web {
        client: client.clone(),
        root,
        authorization,
        opening,
        opened: OnceLock::new(),
        described: OnceLock::new(),
        witness: OnceLock::new(),
    };
    let opened = match pin.and_then(|(_, seconds)| seconds.parse().ok()) {
        Some(seconds) => UNIX_EPOCH + Duration::from_secs(seconds),
        None => match web.ask("") {
            Ok(reply) => time_in(reply.header("date")),
            Err(failure) if matches!(failure.kind, Kind::Status(_)) => {
                time_in(failure.header("date"))
            }
            Err(failure) => return Err(failure),
        }
        .unwrap_or_else(SystemTime::now),
    };
    let seconds = web.opened.get_or_init(|| opened).duration_since(UNIX_EPOCH).unwrap_or_default();
    Ok(Found {
        pin: format!("{}-{}", web.opening, seconds.as_secs()),
        listing: None,
        service: Box::new(web),
    })
}

/// What a reply calls its file's version. A proxy may mark the same tag as weak.
fn tag_of(reply: &Reply) -> Option<&str> {
    reply.header("etag").map(|tag| tag.trim_start_matches("W/")).or(reply.header("last-modified"))
}

fn is_page(reply: &Reply) -> bool {
    reply.header("content-type").is_some_and(|it| it.starts_with("text/html"))
}

impl Web {
    fn request(&self, method: Method, key: &str) -> Result<Request, Failure> {
        let mut url = self.root.clone();
        if let (Ok(mut parts), false) = (url.path_segments_mut(), key.is_empty()) {
            parts.pop_if_empty().extend(key.strip_prefix('/').unwrap_or(key).split('/'));
        }
        Request::new(method, url).with("authorization", self.authorization.as_deref())
    }

    fn index_page(&self, folder: &str) -> Result<Option<Vec<Entry>>, Failure> {
        let request = self.request(Method::GET, &format!("{folder}/"))?;
        let page = match self.client.document(&request) {
            Err(failure) if matches!(failure.kind, Kind::Status(_)) => return Ok(None),
            page => String::from_utf8_lossy(&page?.0).into_owned(),
        };
        let links = page.split("href=\"").skip(1).filter_map(|rest| rest.split('"').next());
        let entries = links.filter_map(|link| {
            let url = request.url.join(&link.replace("&amp;", "&")).ok()?;
            let name = url.path().strip_prefix(request.url.path())?;
            let (name, is_folder) = name.strip_suffix('/').map_or((name, false), |it| (it, true));
            let name = percent_decode_str(name).decode_utf8().ok()?.into_owned();
            (!name.is_empty() && !name.contains('/')).then_some(Entry { name, is_folder })
        });
        let entries = BTreeSet::from_iter(entries);
        Ok(INDEX_TITLES
            .iter()
            .any(|title| page.contains(title))
            .then(|| entries.into_iter().collect()))
    }

    /// The metadata files of a Zarr store, as its consolidated metadata names them.
    fn consolidated_nodes(&self) -> Result<BTreeMap<String, ()>, Failure> {
        for (file, pointer, ending) in [
            (".zmetadata", "/metadata", ""),
            ("zarr.json", "/consolidated_metadata/metadata", "/zarr.json"),
        ] {
            let json = match self.client.document(&self.request(Method::GET, file)?) {
                Err(failure) if matches!(failure.kind, Kind::Status(_)) => continue,
                document => tensormill_core::json::parse(&document?.0).unwrap_or_default(),
            };
            if let Some(nodes) = json.pointer(pointer).and_then(|it| it.as_object()) {
                return Ok(nodes.keys().map(|node| (format!("{node}{ending}"), ())).collect());
            }
        }
        Ok(BTreeMap::new())
    }

    /// The headers of a file. A signed address holds for GET alone, and some servers know no HEAD.
    fn ask(&self, key: &str) -> Result<Reply, Failure> {
        let first_byte =
            || self.request(Method::GET, key)?.with("range", Some(&range_header(&(0..1))));
        self.client.retrying(|| {
            match self
                .root
                .query()
                .is_none()
                .then(|| self.client.send(self.request(Method::HEAD, key)?))
            {
                Some(Ok(reply)) if extent(&reply).is_some() => Ok(reply),
                Some(Err(it)) if !matches!(it.kind, Kind::Status(403 | 405 | 501)) => Err(it),
                _ => self.client.send(first_byte()?),
            }
        })
    }
}

impl Service for Web {
    fn stat(&self, key: &str) -> Result<Option<Object>, Failure> {
        if key.is_empty() && self.root.path().ends_with('/') {
            return Ok(None);
        }
        let reply = match self.ask(key) {
            Err(failure) if failure.is_absence() => {
                let is_chunk =
                    key.rsplit(['/', '.']).next().is_some_and(|it| it.parse::<u64>().is_ok());
                if let Some(witness) = self.witness.get().filter(|_| is_chunk) {
                    self.ask(witness).map_err(as_change)?;
                }
                return Ok(None);
            }
            // A server that lists no folders forbids them. If all is forbidden, the next file shows it.
            Err(failure) if key.is_empty() && failure.kind == Kind::Status(403) => return Ok(None),
            reply => reply?,
        };
        if is_page(&reply) {
            let folder = format!("{}/", self.request(Method::GET, key)?.url.path());
            let is_folder = key.is_empty() || reply.url.path() == folder;
            let page = || Failure::new("the server answers with a web page, such as one to log in");
            return is_folder.then_some(None).ok_or_else(page);
        }
        let (_, size) =
            extent(&reply).ok_or_else(|| Failure::new("the server does not say its size"))?;
        let [modified, now] = ["last-modified", "date"].map(|name| time_in(reply.header(name)));
        // Another process may have read the file before this one first asks for it.
        if modified > self.opened.get().copied() && modified <= now {
            return Err(Failure::changed());
        }
        // A time is of whole seconds, so a file that is that young may change again under the same.
        let is_settled = modified
            .zip(now)
            .is_some_and(|(modified, now)| modified + Duration::from_secs(1) < now);
        let is_named = reply.header("etag").is_some() || is_settled;
        let (tag, opening) = (tag_of(&reply), if is_named { "" } else { &self.opening });
        let id =
            hash(&[self.root.as_str(), key, tag.unwrap_or_default(), &size.to_string(), opening]);
        self.witness.get_or_init(|| key.into());
        Ok(Some(Object { size, tag: tag.map(String::from), id }))
    }

    fn list(&self, folder: &str) -> Result<Option<Vec<Entry>>, Failure> {
        if self.described.get().is_none() {
            if let Some(entries) = self.index_page(folder)? {
                return Ok(Some(entries));
            }
            let nodes = self.consolidated_nodes()?;
            self.described.get_or_init(|| nodes);
        }
        let entries = self.described.get().map(|nodes| list_keys(nodes, folder));
        // An array's chunks are not among the nodes.
        Ok(entries.filter(|entries| entries.iter().any(|entry| entry.is_folder)))
    }

    fn get(&self, key: &str, object: &Object, range: Range<u64>) -> Result<Part, Failure> {
        let request = self.request(Method::GET, key)?.with("range", Some(&range_header(&range)))?;
        let reply = self.client.send(request).map_err(as_change)?;
        if tag_of(&reply).zip(object.tag.as_deref()).is_some_and(|(now, then)| now != then) {
            return Err(Failure::changed());
        }
        part_of(reply, object, range)
    }
}
