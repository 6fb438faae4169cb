//! S3 and Google Cloud Storage. `object_store` signs, pages and parses, over this crate's client.

use std::io::Cursor;
use std::ops::Range;
use std::sync::Arc;

use futures_util::TryStreamExt;
use object_store::aws::AmazonS3ConfigKey;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::path::Path;
use object_store::{
    ClientOptions, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
};
use pollster::block_on;
use tensormill_core::sharing::hash;
use url::Url;

use super::{Found, Listing, Object, Part, Service, as_change, below, credentials, joined};
use crate::address::BucketPlace;
use crate::http::{Client, Failure, Request};
use crate::variable;

struct Bucket {
    store: Box<dyn ObjectStore>,
    path: String,
    /// Tells this bucket from those of its name elsewhere.
    scope: String,
    /// What to say after a refusal.
    advice: &'static str,
}

#[derive(Clone)]
struct Transport(Arc<Client>);

impl std::fmt::Debug for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Transport")
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

/// It blocks, retries by itself, and turns every refusal into an error. So `object_store` needs no
/// runtime, and never sees a body that it could quote.
#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (parts, body) = request.into_parts();
        let send = || {
            let url = Url::parse(&parts.uri.to_string()).map_err(Failure::new)?;
            let mut request = Request::new(parts.method, url);
            request.headers.extend(parts.headers);
            request.body = body.as_bytes().map(|it| it.to_vec()).unwrap_or_default();
            self.0.document(&request)
        };
        let (bytes, reply) = send().map_err(|it| HttpError::new(HttpErrorKind::Unknown, it))?;
        let mut response = HttpResponse::new(bytes.into());
        (*response.status_mut(), *response.headers_mut()) = (reply.status, reply.headers);
        Ok(response)
    }
}

/// The client's own failure, or else the innermost cause, which has no address in it.
fn cause_of(error: object_store::Error) -> Failure {
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    let innermost = || Failure::new(chain.clone().last().unwrap_or(&error));
    chain.clone().find_map(|it| it.downcast_ref::<Failure>()).cloned().unwrap_or_else(innermost)
}

pub fn open(
    place: &BucketPlace,
    pin: Option<&str>,
    client: &Arc<Client>,
) -> Result<Found, Failure> {
    let mut bucket = Bucket::new(place, None, client)?;
    let mut listed = bucket.list_objects();
    // S3 names a bucket's region in its refusal of a request that was made for another.
    if let Some(region) = listed.as_ref().err().and_then(|it| it.header("x-amz-bucket-region")) {
        bucket = Bucket::new(place, Some(region), client)?;
        listed = bucket.list_objects();
    }
    let mut objects = match listed {
        // Its files may still be read, one by one.
        Err(failure) if failure.is_denial() => {
            let pin =
                pin.map_or_else(|| format!("{:x}", tensormill_process::unique()), String::from);
            return Ok(Found { service: Box::new(bucket), listing: None, pin });
        }
        Err(failure) if failure.is_absence() => {
            return Err(failure.adding(": there is no such bucket"));
        }
        listed => listed?,
    };
    // What was added after the first opening is no part of the dataset.
    let time = |object: &ObjectMeta| object.last_modified.timestamp_millis();
    let pinned = pin.and_then(|pin| pin.split_once(' ')?.0.parse().ok());
    let latest = pinned.or(objects.iter().map(time).max()).unwrap_or(0);
    objects.retain(|object| time(object) <= latest);
    let listing = Listing::from_iter(objects.iter().filter_map(|object| {
        Some((below(&bucket.path, object.location.as_ref())?.to_owned(), bucket.object(object)))
    }));
    let all = listing.values().fold(0u128, |sum, object| sum.wrapping_add(object.id));
    match format!("{latest} {all:x}") {
        now if pin.is_some_and(|then| then != now) => {
            Err(Failure::new("a file has changed or been removed since it was opened"))
        }
        _ if listing.is_empty() => Err(Failure::new("the bucket has no such file or folder")),
        pin => Ok(Found { service: Box::new(bucket), listing: Some(listing), pin }),
    }
}

impl Bucket {
    fn new(
        place: &BucketPlace,
        region: Option<&str>,
        client: &Arc<Client>,
    ) -> Result<Self, Failure> {
        let (transport, retry) =
            (Transport(client.clone()), RetryConfig { max_retries: 0, ..RetryConfig::default() });
        let (store, endpoint, advice): (Box<dyn ObjectStore>, _, _) = if place.is_google {
            let (builder, is_signed) = credentials::google();
            let builder = builder.with_bucket_name(&place.bucket).with_retry(retry);
            let advice = match is_signed {
                true => "your credentials may not read it",
                false => {
                    "no credentials were found; set GOOGLE_APPLICATION_CREDENTIALS, or GCE_METADATA_HOST for the machine's own"
                }
            };
            // The reason could quote the file of keys.
            let store = builder.with_http_connector(transport).build();
            let store = store.map_err(|_| Failure::new("Google's credentials cannot be read"))?;
            (Box::new(store), variable("STORAGE_EMULATOR_HOST").or(Some("gs".into())), advice)
        } else {
            let (builder, is_signed) = credentials::aws()?;
            let builder = region.into_iter().fold(builder, |it, region| it.with_region(region));
            let keys = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
            let endpoint = keys.iter().find_map(|key| builder.get_config_value(key));
            let builder = builder.with_bucket_name(&place.bucket).with_retry(retry);
            let advice = match is_signed {
                true => "your credentials may not read it",
                false => {
                    "no credentials were found; set AWS_ACCESS_KEY_ID or AWS_PROFILE, or AWS_EC2_METADATA_SERVICE_ENDPOINT for the machine's own"
                }
            };
            (
                Box::new(builder.with_http_connector(transport).build().map_err(cause_of)?),
                endpoint,
                advice,
            )
        };
        let scope = format!("{} {}", endpoint.unwrap_or_default(), place.bucket);
        Ok(Self { store, path: place.path.clone(), scope, advice })
    }

    fn location(&self, key: &str) -> Result<Path, Failure> {
        Path::parse(joined(&self.path, key)).map_err(Failure::new)
    }

    fn object(
        &self,
        ObjectMeta { location, last_modified, size, e_tag, .. }: &ObjectMeta,
    ) -> Object {
        let version = e_tag.clone().unwrap_or_else(|| last_modified.to_string());
        let id = hash(&[
            self.scope.as_str(),
            location.as_ref(),
            version.trim_matches('"'),
            &size.to_string(),
        ]);
        Object { size: *size, tag: e_tag.clone(), id }
    }

    /// The objects below the path, or else the one at it.
    fn list_objects(&self) -> Result<Vec<ObjectMeta>, Failure> {
        let location = self.location("")?;
        let listed = block_on(self.store.list(Some(&location)).try_collect::<Vec<_>>());
        let mut objects = listed.map_err(cause_of)?;
        // Consoles mark a folder with an empty object of its name.
        let folders =
            objects.iter().filter_map(|it| Some(it.location.as_ref().rsplit_once('/')?.0));
        let folders = folders
            .flat_map(|it| std::path::Path::new(it).ancestors())
            .filter_map(|it| it.to_str());
        let folders = std::collections::HashSet::<String>::from_iter(folders.map(String::from));
        objects.retain(|it| it.location != location && !folders.contains(it.location.as_ref()));
        if objects.is_empty() && !self.path.is_empty() {
            objects.extend(self.head(&location)?);
        }
        Ok(objects)
    }

    fn head(&self, location: &Path) -> Result<Option<ObjectMeta>, Failure> {
        match block_on(self.store.head(location)).map_err(cause_of) {
            Err(failure) if failure.is_absence() => Ok(None),
            found => found.map(Some).map_err(|failure| self.advised(failure)),
        }
    }

    fn advised(&self, failure: Failure) -> Failure {
        if failure.is_denial() { failure.adding(format!(": {}", self.advice)) } else { failure }
    }
}

impl Service for Bucket {
    fn stat(&self, key: &str) -> Result<Option<Object>, Failure> {
        match self.head(&self.location(key)?) {
            // Where listing is forbidden, so is asking for a folder. The next file shows more.
            Err(failure) if key.is_empty() && failure.is_denial() => Ok(None),
            found => Ok(found?.map(|it| self.object(&it))),
        }
    }

    fn get(&self, key: &str, object: &Object, range: Range<u64>) -> Result<Part, Failure> {
        let (location, if_match) = (self.location(key)?, object.tag.clone());
        let options =
            GetOptions { if_match, range: Some(range.clone().into()), ..GetOptions::default() };
        let failed = |error| self.advised(as_change(cause_of(error)));
        let got = block_on(self.store.get_opts(&location, options)).map_err(failed)?;
        // Not every server heeds `If-Match`.
        let unquoted = |tag: &Option<String>| tag.as_ref().map(|it| it.replace('"', ""));
        let tags = unquoted(&got.meta.e_tag).zip(unquoted(&object.tag));
        if got.meta.size != object.size || tags.is_some_and(|(now, then)| now != then) {
            return Err(Failure::changed());
        }
        Ok(Part { range, bytes: Box::new(Cursor::new(block_on(got.bytes()).map_err(failed)?)) })
    }
}
