//! Setting up `object_store` from each cloud's usual variables and files.
//!
//! A machine's metadata service is asked only if a variable names it. Elsewhere that request would
//! hang, or reach whoever answers there, and a public bucket needs none.

use std::path::PathBuf;

use configparser::ini::Ini;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Aws};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Google};

use crate::http::Failure;
use crate::variable;

/// A builder, and whether it has credentials.
pub type Configured<Builder> = (Builder, bool);

const PROFILE_KEYS: [(&str, Aws); 3] = [
    ("aws_access_key_id", Aws::AccessKeyId),
    ("aws_secret_access_key", Aws::SecretAccessKey),
    ("aws_session_token", Aws::Token),
];
/// What a profile has if another program must get its keys.
const OTHER_WAYS: [&str; 4] = ["sso_session", "sso_start_url", "credential_process", "role_arn"];

fn aws_file(name: &str, usual: &str) -> Ini {
    let path =
        variable(name).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(usual)));
    let mut file = Ini::new();
    file.set_inline_comment_symbols(Some(&[]));
    // The parser's message could quote a key.
    path.into_iter().for_each(|path| drop(file.load(path)));
    file
}

pub fn aws() -> Result<Configured<AmazonS3Builder>, Failure> {
    let (mut builder, named) = (AmazonS3Builder::from_env(), variable("AWS_PROFILE"));
    let profile = named.as_deref().unwrap_or("default");
    let section = if profile == "default" { profile.into() } else { format!("profile {profile}") };
    let keys = aws_file("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials");
    let config = aws_file("AWS_CONFIG_FILE", ".aws/config");
    let stored = |key| keys.get(profile, key).or_else(|| config.get(&section, key));

    let has = |builder: &AmazonS3Builder, key| builder.get_config_value(&key).is_some();
    let ways = [
        Aws::AccessKeyId,
        Aws::WebIdentityTokenFile,
        Aws::ContainerCredentialsRelativeUri,
        Aws::MetadataEndpoint,
    ];
    let in_pod = [Aws::ContainerCredentialsFullUri, Aws::ContainerAuthorizationTokenFile];
    let mut is_signed = ways.into_iter().any(|key| {
        has(&builder, key) && (key != Aws::WebIdentityTokenFile || has(&builder, Aws::RoleArn))
    }) || in_pod.into_iter().all(|key| has(&builder, key));
    let mut settings = vec![("region", Aws::Region), ("endpoint_url", Aws::Endpoint)];
    if !is_signed && stored(PROFILE_KEYS[0].0).is_some() {
        is_signed = true;
        settings.extend(PROFILE_KEYS);
    }
    for (name, key) in settings {
        if let Some(value) = stored(name).filter(|_| !has(&builder, key)) {
            builder = builder.with_config(key, value);
        }
    }
    if let (Some(endpoint), false) = (variable("AWS_EC2_METADATA_SERVICE_ENDPOINT"), is_signed) {
        return Ok((builder.with_metadata_endpoint(endpoint.trim_end_matches('/')), true));
    }
    if !is_signed && (named.is_some() || OTHER_WAYS.into_iter().any(|key| stored(key).is_some())) {
        return Err(Failure::new(format!(
            "the AWS profile '{profile}' has no keys of its own; set them with \
             `eval \"$(aws configure export-credentials --format env)\"`"
        )));
    }
    Ok((if is_signed { builder } else { builder.with_skip_signature(true) }, is_signed))
}

pub fn google() -> Configured<GoogleCloudStorageBuilder> {
    let mut builder = GoogleCloudStorageBuilder::from_env();
    if let Some(host) = variable("STORAGE_EMULATOR_HOST") {
        let url = if host.contains("://") { host } else { format!("http://{host}") };
        builder = builder.with_base_url(url.trim_end_matches('/'));
    }
    let ways = [
        Google::ServiceAccount,
        Google::ServiceAccountKey,
        Google::ApplicationCredentials,
        Google::BearerToken,
    ];
    let login = std::env::home_dir()
        .map(|it| it.join(".config/gcloud/application_default_credentials.json"));
    let is_signed = ways.iter().any(|key| builder.get_config_value(key).is_some())
        || login.is_some_and(|file| file.exists())
        || variable("GCE_METADATA_HOST").is_some();
    (if is_signed { builder } else { builder.with_skip_signature(true) }, is_signed)
}
