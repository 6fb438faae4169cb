//! What users type for a dataset that is not on their disk.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::http::Failure;

#[derive(Debug, PartialEq)]
pub enum Address {
    Hub(HubPlace),
    Bucket(BucketPlace),
    Web(Url),
}

#[derive(Debug, PartialEq)]
pub struct HubPlace {
    /// `USER/NAME`.
    pub repository: String,
    pub revision: String,
    /// The file or folder inside it.
    pub path: String,
}

#[derive(Debug, PartialEq)]
pub struct BucketPlace {
    pub is_google: bool,
    pub bucket: String,
    pub path: String,
}

const HUB_FORM: &str = "a dataset on the hub is hf://datasets/USER/NAME, with @REVISION if need be";

/// The scheme in lower case, and the rest. A path type may have joined the two slashes.
fn split(address: &str) -> (String, &str) {
    let (scheme, rest) = address.trim().split_once(":/").unwrap_or_default();
    (scheme.to_ascii_lowercase(), rest.trim_start_matches('/'))
}

/// An address without its user, password and query, as messages and files may hold it.
pub fn without_secrets(address: &str) -> String {
    let (scheme, mut rest) = split(address);
    if scheme != "hf" {
        let has_path =
            rest.find('/').filter(|&at| !rest[..at].contains(':') || scheme.starts_with("http"));
        let authority = &rest[..has_path.unwrap_or(rest.len())];
        // A password may have a slash that should have been escaped, and a port has only digits.
        let is_cut =
            authority.rsplit('@').next().and_then(|host| host.rsplit_once(':')).is_some_and(
                |(_, port)| {
                    !port.ends_with(']')
                        && port.split('?').next().is_some_and(|it| it.parse::<u16>().is_err())
                },
            );
        let user_end = if is_cut { rest.rfind('@') } else { authority.rfind('@') };
        rest = &rest[user_end.map_or(0, |at| at + 1)..];
    }
    if !["s3", "s3a", "gs", "gcs"].contains(&scheme.as_str()) {
        rest = rest.split(['?', '#']).next().unwrap_or_default();
    }
    format!("{scheme}://{rest}")
}

/// Whether [`without_secrets`] leaves something out that opening it needs.
pub fn has_secrets(address: &str) -> bool {
    let (scheme, rest) = split(address.split('#').next().unwrap_or_default());
    without_secrets(address) != format!("{scheme}://{rest}") && scheme.starts_with("http")
}

impl Address {
    pub fn parse(address: &str) -> Result<Self, Failure> {
        let (scheme, rest) = split(address);
        match scheme.as_str() {
            "hf" => HubPlace::parse(rest).map(Self::Hub).ok_or_else(|| Failure::new(HUB_FORM)),
            "s3" | "s3a" | "gs" | "gcs" => {
                let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
                if bucket.is_empty() || bucket.contains([':', '@']) {
                    return Err(Failure::new(
                        "it must start with a bucket's name, and have no keys",
                    ));
                }
                let (bucket, path) = (bucket.into(), path.trim_matches('/').into());
                Ok(Self::Bucket(BucketPlace { is_google: scheme.starts_with('g'), bucket, path }))
            }
            "http" | "https" => {
                let url = Url::parse(&format!("{scheme}://{rest}")).map_err(Failure::new)?;
                Ok(HubPlace::of_page(&url).map_or(Self::Web(url), Self::Hub))
            }
            _ => Err(Failure::new("the schemes are hf://, s3://, gs://, http:// and https://")),
        }
    }
}

impl HubPlace {
    fn parse(rest: &str) -> Option<Self> {
        let (user, rest) = rest.strip_prefix("datasets/")?.split_once('/')?;
        let (name, rest) = rest.split_at(rest.find(['@', '/']).unwrap_or(rest.len()));
        let parts = Vec::from_iter(rest.trim_start_matches('@').split('/'));
        let count = if matches!(parts[..], ["refs", "pr" | "convert", _, ..]) { 3 } else { 1 };
        let revision = match percent_decode_str(&parts[..count].join("/")).decode_utf8().ok()? {
            none if none.is_empty() && !rest.starts_with('@') => "main".into(),
            given => given.into_owned(),
        };
        let is_name = |name: &str| {
            name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
                && !name.trim_matches('.').is_empty()
        };
        let path = parts[count..].join("/").trim_matches('/').to_owned();
        let is_sound = is_name(user) && is_name(name) && !revision.is_empty();
        is_sound.then(|| Self { repository: format!("{user}/{name}"), revision, path })
    }

    /// The address of a dataset's page, as a browser shows it.
    fn of_page(url: &Url) -> Option<Self> {
        let parts = Vec::from_iter(url.path().split('/').filter(|part| !part.is_empty()));
        let rest = match (url.host_str()?, &parts[..]) {
            ("huggingface.co" | "hf.co", ["datasets", user, name]) => format!("{user}/{name}"),
            (
                "huggingface.co" | "hf.co",
                ["datasets", user, name, "tree" | "blob" | "resolve", rest @ ..],
            ) => {
                format!("{user}/{name}@{}", percent_decode_str(&rest.join("/")).decode_utf8().ok()?)
            }
            _ => return None,
        };
        Self::parse(&format!("datasets/{rest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hub_address_has_a_revision_and_a_path() {
        for (typed, revision, path) in [
            ("hf://datasets/ana/cups", "main", ""),
            ("hf:/datasets/ana/cups/", "main", ""),
            (" HF://datasets/ana/cups@v2.1\n", "v2.1", ""),
            ("hf://datasets/ana/cups/day/1.hdf5", "main", "day/1.hdf5"),
            ("hf://datasets/ana/cups@refs/pr/7/day", "refs/pr/7", "day"),
            ("hf://datasets/ana/cups@try%2Fnew/day", "try/new", "day"),
            ("https://huggingface.co/datasets/ana/cups/tree/v3.0/day", "v3.0", "day"),
        ] {
            let place = HubPlace {
                repository: "ana/cups".into(),
                revision: revision.into(),
                path: path.into(),
            };
            assert_eq!(Address::parse(typed).unwrap(), Address::Hub(place), "{typed}");
        }
        for wrong in ["hf://ana/cups", "hf://datasets/cups", "hf://datasets/ana/cups@", "ftp://x/y"]
        {
            assert!(Address::parse(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn no_secret_is_left() {
        for (typed, shown, is_needed) in [
            ("https://ana:pw@example.org:8443/a@b?sig=1", "https://example.org:8443/a@b", true),
            ("https://ana:p/w@example.org/a", "https://example.org/a", true),
            ("http://[::1]/a@b#top", "http://[::1]/a@b", false),
            ("s3://KEY:SE/CRET@bucket/a", "s3://bucket/a", false),
            ("s3://bucket/a@b?c", "s3://bucket/a@b?c", false),
            ("hf://datasets/ana/cups@main", "hf://datasets/ana/cups@main", false),
        ] {
            assert_eq!((without_secrets(typed).as_str(), has_secrets(typed)), (shown, is_needed));
        }
    }
}
