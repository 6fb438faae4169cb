//! The Hugging Face hub: a commit, its list of files, and ranges of those.
//!
//! The crate `hf-hub` brings an asynchronous runtime, which does not survive a fork, so this speaks
//! the three requests itself. It takes the variables, the token and the cache of `huggingface_hub`.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tensormill_core::sharing::hash;
use ureq::http::Method;
use url::Url;

use super::{Found, Listing, Object, Part, Service, below, joined, part_of, range_header};
use crate::address::HubPlace;
use crate::cache::Cache;
use crate::http::{Client, Failure, Reply, Request};
use crate::variable;

const USUAL_ENDPOINT: &str = "https://huggingface.co";
const MOST_TARGETS: usize = 4096;
const MOST_PAGES: usize = 100_000;

struct Hub {
    client: Arc<Client>,
    endpoint: Url,
    authorization: Option<String>,
    place: HubPlace,
    commit: String,
    snapshot: Option<PathBuf>,
    /// Where the hub has sent the requests for each file. Its rate limit counts only its own.
    targets: Mutex<HashMap<String, Url>>,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(rename = "type")]
    kind: String,
    path: String,
    #[serde(default)]
    size: u64,
    oid: Option<String>,
}

fn is_set(name: &str) -> bool {
    variable(name)
        .is_some_and(|it| ["1", "on", "yes", "true"].contains(&it.to_lowercase().as_str()))
}

pub fn is_offline() -> bool {
    is_set("HF_HUB_OFFLINE")
}

fn path_in(name: &str) -> Option<PathBuf> {
    let path = variable(name)?;
    path.strip_prefix("~/")
        .map_or(Some(path.clone().into()), |it| Some(std::env::home_dir()?.join(it)))
}

fn home() -> Option<PathBuf> {
    let caches =
        || path_in("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    path_in("HF_HOME").or_else(|| Some(caches()?.join("huggingface")))
}

fn token() -> Option<String> {
    let in_file = || {
        let file = path_in("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")))?;
        Some(fs::read_to_string(file).ok()?.trim().to_owned()).filter(|it| !it.is_empty())
    };
    let token =
        variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(in_file);
    token.filter(|_| !is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
}

/// A repository's folder in the cache of `huggingface_hub`.
fn cache_folder(place: &HubPlace) -> Option<PathBuf> {
    let given = path_in("HF_HUB_CACHE").or_else(|| path_in("HUGGINGFACE_HUB_CACHE"));
    let cache = given.or_else(|| Some(home()?.join("hub")))?;
    Some(cache.join(format!("datasets--{}", place.repository.replace('/', "--"))))
}

fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|it| it.is_ascii_hexdigit())
}

/// The dataset's folder in that cache.
pub fn cached(place: &HubPlace) -> Result<PathBuf, Failure> {
    let find = || {
        let folder = cache_folder(place)?;
        let named = fs::read_to_string(folder.join("refs").join(&place.revision));
        let commit = named.as_deref().unwrap_or(&place.revision).trim();
        let snapshot = folder.join("snapshots").join(commit);
        let path = PathBuf::from_iter(snapshot.join(&place.path).components());
        (is_commit(commit) && path.exists()).then_some(path)
    };
    find()
        .ok_or_else(|| Failure::new("HF_HUB_OFFLINE is set, and the hub's cache does not have it"))
}

pub fn open(
    place: HubPlace,
    pin: Option<&str>,
    client: &Arc<Client>,
    cache: &Cache,
) -> Result<Found, Failure> {
    let endpoint = variable("HF_ENDPOINT").unwrap_or(USUAL_ENDPOINT.into());
    let endpoint = Url::parse(&endpoint).ok().filter(|url| !url.cannot_be_a_base());
    let mut hub = Hub {
        client: client.clone(),
        endpoint: endpoint.ok_or_else(|| Failure::new("HF_ENDPOINT is no web address"))?,
        authorization: token().map(|token| format!("Bearer {token}")),
        place,
        commit: String::new(),
        snapshot: None,
        targets: Mutex::default(),
    };
    hub.commit = pin.map_or_else(|| hub.resolve_revision(), |pin| Ok(pin.into()))?;
    if !is_commit(&hub.commit) {
        return Err(Failure::new("the hub has named no commit"));
    }
    let snapshot = cache_folder(&hub.place).map(|it| it.join("snapshots").join(&hub.commit));
    hub.snapshot = snapshot.filter(|folder| folder.is_dir());
    // A commit never changes, so one rank's list serves all, and later runs too.
    let id = hash(&[hub.endpoint.as_str(), &hub.place.repository, &hub.commit, &hub.place.path]);
    let listing = cache.document(id, &*client.observer, || hub.list_files())?;
    Ok(Found { pin: hub.commit.clone(), listing: Some(listing), service: Box::new(hub) })
}

impl Hub {
    /// `[start, repository, verb, revision, path]` below the endpoint.
    fn request(
        &self,
        start: &[&str],
        verb: &str,
        revision: &str,
        path: &str,
    ) -> Result<Request, Failure> {
        let mut url = self.endpoint.clone();
        if let Ok(mut parts) = url.path_segments_mut() {
            parts.pop_if_empty().extend(start).extend(self.place.repository.split('/'));
            parts.extend([verb, revision]).extend(path.split('/').filter(|it| !it.is_empty()));
        }
        Request::new(Method::GET, url).with("authorization", self.authorization.as_deref())
    }

    fn explained(&self, failure: Failure) -> Failure {
        let login = match self.authorization {
            Some(_) => "check that your token may read it",
            None => "log in with `hf auth login`, or set HF_TOKEN",
        };
        match failure.header("x-error-code") {
            Some("RevisionNotFound") => {
                Failure::new(format!("it has no revision '{}'", self.place.revision))
            }
            Some("GatedRepo") => {
                failure.adding(format!(": it is gated; accept its terms on the hub, and {login}"))
            }
            Some("EntryNotFound") => failure.adding(": it has no such file or folder"),
            _ if failure.is_denial() || failure.is_absence() => {
                failure.adding(format!(": it does not exist, or is private; {login}"))
            }
            _ => failure,
        }
    }

    fn json<T: DeserializeOwned>(&self, request: &Request) -> Result<(T, Reply), Failure> {
        let (bytes, reply) = self.client.document(request)?;
        let value = serde_json::from_slice(&bytes);
        Ok((value.map_err(|_| Failure::new("the server does not answer as the hub does"))?, reply))
    }

    fn resolve_revision(&self) -> Result<String, Failure> {
        #[derive(Deserialize)]
        struct Revision {
            sha: String,
        }
        let mut request =
            self.request(&["api", "datasets"], "revision", &self.place.revision, "")?;
        // The whole answer would list every file.
        request.url.set_query(Some("expand=sha"));
        Ok(self.json::<Revision>(&request).map_err(|it| self.explained(it))?.0.sha)
    }

    fn list_files(&self) -> Result<Listing, Failure> {
        let path = &self.place.path;
        // A file has no tree, so it is looked up in its folder's.
        let listed = match self.list_tree(path, true) {
            Ok(listed) if !listed.is_empty() || path.is_empty() => Ok(listed),
            Err(failure) if !failure.is_absence() || path.is_empty() => Err(failure),
            _ => self.list_tree(path.rsplit_once('/').map_or("", |(folder, _)| folder), false),
        };
        match listed.map_err(|failure| self.explained(failure))? {
            none if none.is_empty() => Err(Failure::new("it has no such file or folder")),
            listed => Ok(listed),
        }
    }

    fn list_tree(&self, folder: &str, is_recursive: bool) -> Result<Listing, Failure> {
        let (mut request, mut listing) =
            (self.request(&["api", "datasets"], "tree", &self.commit, folder)?, Listing::new());
        request.url.set_query(Some(&format!("recursive={is_recursive}&expand=false")));
        for _ in 0..MOST_PAGES {
            let (page, reply) = self.json::<Vec<Listed>>(&request)?;
            for Listed { path, size, oid, .. } in page.into_iter().filter(|it| it.kind == "file") {
                let version = oid.as_deref().unwrap_or(&self.commit);
                let id = hash(&[
                    self.endpoint.as_str(),
                    &self.place.repository,
                    &path,
                    version,
                    &size.to_string(),
                ]);
                let key = below(&self.place.path, &path).map(String::from);
                listing.extend(key.map(|key| (key, Object { size, tag: None, id })));
            }
            let links = reply.headers.get_all("link").into_iter().filter_map(|it| it.to_str().ok());
            let next = links.flat_map(|it| it.split('<')).filter_map(|it| it.split_once('>'));
            let mut next = next.filter(|(_, about)| about.replace('"', "").contains("rel=next"));
            let Some((next, _)) = next.next() else { return Ok(listing) };
            request = request.moved_to(reply.url.join(next).map_err(Failure::new)?);
        }
        Err(Failure::new("the hub's list of files has no end"))
    }

    fn targets(&self) -> MutexGuard<'_, HashMap<String, Url>> {
        self.targets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Service for Hub {
    fn get(&self, key: &str, object: &Object, range: Range<u64>) -> Result<Part, Failure> {
        let request =
            self.request(&["datasets"], "resolve", &self.commit, &joined(&self.place.path, key))?;
        let request = request.with("range", Some(&range_header(&range)))?;
        let target = self.targets().get(key).cloned();
        if let Some(target) = target {
            match self.client.send(request.clone().moved_to(target)) {
                // Its signature has run out.
                Err(failure) if !failure.may_pass() => drop(self.targets().remove(key)),
                reply => return part_of(reply?, object, range),
            }
        }
        let reply = self.client.send(request.clone()).map_err(|it| self.explained(it))?;
        if reply.url != request.url {
            let mut targets = self.targets();
            if targets.len() >= MOST_TARGETS {
                targets.clear();
            }
            targets.insert(key.into(), reply.url.clone());
        }
        part_of(reply, object, range)
    }

    fn local_copy(&self, key: &str) -> Option<PathBuf> {
        let path = joined(&self.place.path, key);
        self.snapshot
            .as_ref()
            .filter(|_| !path.split('/').any(|it| it == ".."))
            .map(|it| it.join(path))
    }
}
