//! Where blobs are kept: a folder, or an S3-compatible bucket.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use object_store::{
    ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as Key},
    local::LocalFileSystem,
    prefix::PrefixStore,
};
use remit_core::{Error, Result, error::Doing};
use serde::Deserialize;
use url::Url;

/// `[blobs]`. An S3 bucket's credentials come from the usual `AWS_` variables.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BlobConfig {
    /// `s3://BUCKET/PREFIX` or `file:///FOLDER`. Without it, `blobs` in the data folder.
    pub url: Option<String>,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// Whether to ask the cloud machine's metadata service for credentials.
    pub instance_role: bool,
}

impl BlobConfig {
    /// The store, and its folder if it has one.
    pub(crate) fn open(&self, data: &Path) -> Result<(Arc<dyn ObjectStore>, Option<PathBuf>)> {
        let wrong = || Error::invalid("blobs.url", "must be s3://BUCKET/PREFIX or file:///FOLDER");
        let path = match self.url.as_deref().map(Url::parse).transpose().map_err(|_| wrong())? {
            Some(url) if url.scheme() == "s3" => {
                return Ok((self.bucket(url.host_str().ok_or_else(wrong)?, url.path())?, None));
            }
            Some(url) => url.to_file_path().ok().filter(|_| url.scheme() == "file").ok_or_else(wrong)?,
            None => data.join("blobs"),
        };
        if self.endpoint.is_some() || self.region.is_some() || self.instance_role {
            return Err(Error::invalid("blobs.url", "must be an s3:// URL, since the other settings are for S3"));
        }
        std::fs::create_dir_all(&path).doing(format_args!("creating {}", path.display()))?;
        let folder = LocalFileSystem::new_with_prefix(&path).doing(format_args!("opening {}", path.display()))?;
        Ok((Arc::new(folder.with_fsync(true).with_automatic_cleanup(true)), Some(path)))
    }

    fn bucket(&self, name: &str, prefix: &str) -> Result<Arc<dyn ObjectStore>> {
        // This counts from the first attempt, and one that stalls takes 30 seconds.
        let retry = RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(75), ..RetryConfig::default() };
        // Blobs are sealed and requests are signed, so an endpoint that is given as http:// gives nothing away.
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(name).with_allow_http(true).with_retry(retry);
        for (key, value) in [(Key::S3Endpoint, &self.endpoint), (Key::Region, &self.region)] {
            builder = value.iter().fold(builder, |builder, value| builder.with_config(key, value));
        }
        let has = |keys: &[Key]| keys.iter().all(|key| builder.get_config_value(key).is_some());
        let credentials = has(&[Key::AccessKeyId])
            || has(&[Key::WebIdentityTokenFile, Key::RoleArn])
            || has(&[Key::ContainerCredentialsRelativeUri])
            || has(&[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile]);
        if credentials && self.instance_role {
            return Err(Error::invalid(
                "blobs.instance_role",
                "would not be used, since AWS_ variables give credentials",
            ));
        }
        if !credentials && !self.instance_role {
            let advice = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or instance_role = true on a cloud machine";
            return Err(Error::invalid("blobs", format!("there are no S3 credentials: {advice}")));
        }
        Ok(Arc::new(PrefixStore::new(builder.build().map_err(|cause| Error::invalid("blobs", cause))?, prefix)))
    }
}
