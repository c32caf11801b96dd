//! The client for each kind of store.

use std::sync::Arc;
use std::time::Duration;

use hdfs_native_object_store::HdfsObjectStoreBuilder;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, RetryConfig};
use omr_protocol::store::StoreSettings;

const REGION_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Backend {
    pub objects: Arc<dyn ObjectStore>,
    /// The store's path within `objects`.
    pub prefix: String,
}

/// May add to the settings what it has found out, so that the nodes need not.
pub async fn open(settings: &mut StoreSettings) -> Result<Backend, String> {
    let place = settings.place.clone();
    let Some((scheme, rest)) = place.split_once("://") else {
        // Clients of `object_store` take no `..`, and the folder need not exist yet.
        let path = std::fs::canonicalize(&settings.place).unwrap_or_else(|_| settings.place.as_str().into());
        let objects = Arc::new(LocalFileSystem::new().with_fsync(true));
        return Ok(Backend { objects, prefix: path.to_string_lossy().into_owned() });
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let objects = if scheme == "s3" { s3(authority, settings).await } else { hdfs(authority) }?;
    Ok(Backend { objects, prefix: path.into() })
}

async fn s3(bucket: &str, settings: &mut StoreSettings) -> Result<Arc<dyn ObjectStore>, String> {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is small, and every program carries it"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let retry =
        RetryConfig { max_retries: 8, retry_timeout: Duration::from_secs(60), ..RetryConfig::default() };
    let mut builder = AmazonS3Builder::new().with_retry(retry);
    // The host's settings replace the node's own, since a mixture of credentials is none.
    let has = |name: &str| settings.variables.iter().any(|(given, _)| given == name);
    let own = std::env::vars_os().filter(|_| !has("AWS_ACCESS_KEY_ID"));
    let own = own.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let variables: Vec<_> =
        own.filter(|(name, _)| name.starts_with("AWS_")).chain(settings.variables.clone()).collect();
    for (name, value) in &variables {
        if let Ok(key) = name.to_ascii_lowercase().parse() {
            builder = builder.with_config(key, value);
        }
    }
    let value =
        |name: &str| variables.iter().rev().find(|(given, _)| given == name).map(|(_, value)| value.as_str());
    // Without all the variables of one source, `object_store` would ask the metadata service even so.
    let sources: [&[&str]; 5] = [
        &["AWS_ACCESS_KEY_ID"],
        &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
        &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
        &["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
        &["AWS_SKIP_SIGNATURE"],
    ];
    let is_given = |source: &&[&str]| source.iter().all(|name| value(name).is_some());
    if value("AWS_EC2_METADATA_DISABLED") == Some("true") && !sources.iter().any(is_given) {
        return Err("there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into());
    }
    // Allow an `http://` endpoint without a further setting, as other AWS tools do.
    if value("AWS_ALLOW_HTTP").is_none()
        && variables.iter().any(|(name, url)| name.starts_with("AWS_ENDPOINT") && url.starts_with("http://"))
    {
        builder = builder.with_allow_http(true);
    }
    let endpoint = value("AWS_ENDPOINT_URL_S3").or(value("AWS_ENDPOINT_URL")).or(value("AWS_ENDPOINT"));
    let region = value("AWS_REGION").or(value("AWS_DEFAULT_REGION"));
    // On AWS the variable often holds the machine's region, not the bucket's. Nodes are told the answer.
    if settings.identity.is_none() && (endpoint.is_none() || region.is_none()) {
        let regional = format!("https://s3.{}.amazonaws.com", region.unwrap_or("us-east-1"));
        if let Some(found) = bucket_region(endpoint.unwrap_or(&regional), bucket).await {
            builder = builder.with_region(&found);
            settings.variables.push(("AWS_REGION".into(), found));
        }
    }
    let built = builder.with_bucket_name(bucket).build();
    Ok(Arc::new(built.map_err(|error| format!("{error}; check the AWS_* variables"))?))
}

/// S3 names the region in its answer even to a request that it refuses or redirects. If it cannot be asked, the first real
/// request will say why.
async fn bucket_region(endpoint: &str, bucket: &str) -> Option<String> {
    let client =
        reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(REGION_TIMEOUT);
    let answer = client
        .build()
        .ok()?
        .head(format!("{}/{bucket}", endpoint.trim_end_matches('/')))
        .send()
        .await
        .ok()?;
    Some(answer.headers().get("x-amz-bucket-region")?.to_str().ok()?.into())
}

fn hdfs(authority: &str) -> Result<Arc<dyn ObjectStore>, String> {
    let mut builder = HdfsObjectStoreBuilder::new();
    if !authority.is_empty() {
        builder = builder.with_url(format!("hdfs://{authority}"));
    }
    Ok(Arc::new(builder.build().map_err(|error| format!("{error}; check OMR_STORE and HADOOP_CONF_DIR"))?))
}

/// The variable that makes HDFS treat the nodes as the same user as the host.
pub fn hadoop_user() -> Option<(String, String)> {
    let user = ["HADOOP_USER_NAME", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    Some(("HADOOP_USER_NAME".into(), user?))
}
