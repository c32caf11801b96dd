//! Named objects in a store, with errors in the user's terms.

use std::fmt;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode};
use omr_protocol::store::StoreSettings;
use tokio::runtime::{Builder, Runtime};

use crate::backends::{self, Backend};

const MARKER: &str = "omr-store";
const MOST_QUOTED_CHARACTERS: usize = 300;

/// The cause, then the remedy.
#[derive(Debug, Clone, PartialEq)]
pub struct StoreError(pub String);

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

type Result<T> = std::result::Result<T, StoreError>;

/// Call while no other thread runs.
pub fn runtime(settings: &StoreSettings) -> io::Result<Runtime> {
    for (name, value) in settings.variables.iter().filter(|(name, _)| name.starts_with("HADOOP_")) {
        // SAFETY: by the contract above. The HDFS client reads its user from nowhere else.
        unsafe { std::env::set_var(name, value) };
    }
    Builder::new_multi_thread().worker_threads(2).max_blocking_threads(4).enable_all().build()
}

pub fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("Linux has random numbers");
    bytes
}

/// An NFS client remembers for up to a minute that a name was missing, unless it sees that its folder has changed. Opening
/// the folder makes it look.
fn forget_missing(store: &std::path::Path, name: &str) {
    let mut path = store.to_owned();
    for part in name.split('/') {
        let _ = path.read_dir();
        path.push(part);
    }
}

pub struct Listed {
    /// The path relative to the folder that was listed.
    pub name: String,
    pub modified: SystemTime,
}

#[derive(Clone)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    prefix: Path,
    settings: StoreSettings,
}

impl Store {
    /// Changes nothing. If the settings have an identity, checks that this is the same store.
    pub async fn open(mut settings: StoreSettings) -> Result<Self> {
        let opened = backends::open(&mut settings).await;
        let unusable =
            |why: String| StoreError(format!("the store {} cannot be used: {why}", settings.place));
        let Backend { objects, prefix } = opened.map_err(unusable)?;
        let prefix = prefix.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/");
        let prefix =
            Path::parse(prefix).map_err(|error| unusable(format!("{error}; choose a plainer path")))?;
        let store = Self { objects, prefix, settings };
        if let Some(identity) = &store.settings.identity
            && store.get(MARKER).await?.as_deref() != Some(identity.as_bytes())
        {
            return Err(StoreError(format!(
                "a node does not see the host's store at {}; set OMR_STORE to a shared folder, S3 or HDFS",
                store.settings.place
            )));
        }
        Ok(store)
    }

    /// Makes the store if it is new. Returns the settings by which nodes reach it.
    pub async fn prepare(&self) -> Result<StoreSettings> {
        let mut marker = self.get(MARKER).await?;
        if marker.is_none() {
            self.put_new(MARKER, format!("{:032x}\n", u128::from_le_bytes(random())).into()).await?;
            marker = self.get(MARKER).await?;
        }
        let mut settings = self.settings.clone();
        settings.identity = marker.map(|marker| String::from_utf8_lossy(&marker).into_owned());
        settings.variables.extend(backends::hadoop_user().filter(|_| settings.place.starts_with("hdfs:")));
        Ok(settings)
    }

    pub fn place(&self) -> &str {
        &self.settings.place
    }

    /// Where an object lies, if the store is a folder.
    pub fn file(&self, name: &str) -> Option<PathBuf> {
        Some(self.settings.folder()?.join(name))
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain(name.split('/').map(Into::into)).collect()
    }

    fn explain(&self, error: Error) -> StoreError {
        let causes = || std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        let all = causes().map(ToString::to_string).collect::<Vec<_>>().join(" ");
        let mentions = |words: &[&str]| words.iter().any(|word| all.contains(word));
        let (what, remedy) = if mentions(&["No space left", "uota", "StorageFull", "File too large"]) {
            ("is full", "make room there")
        } else if mentions(&["NoSuchBucket"]) {
            ("has no such bucket", "make it, or correct OMR_STORE")
        } else if self.place().starts_with("s3:") && mentions(&["403 Forbidden", "401 Unauthorized"]) {
            ("refuses the credentials", "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        } else if mentions(&[
            "PermanentRedirect",
            "AuthorizationHeaderMalformed",
            "redirect without LOCATION",
        ]) {
            ("is in another region", "set AWS_REGION to the bucket's")
        } else if mentions(&["Permission denied", "Read-only"]) {
            ("refuses access", "check its permissions")
        } else {
            ("fails", "check OMR_STORE, and that this machine can reach it")
        };
        let last = causes().last().map(ToString::to_string).unwrap_or_default();
        let code = last.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map(|(code, _)| code);
        let quoted = code.or(last.lines().next()).unwrap_or_default().chars().take(MOST_QUOTED_CHARACTERS);
        let quoted: String = quoted.filter(|character| !character.is_control()).collect();
        StoreError(format!("the store {} {what} ({quoted}); {remedy}", self.place()))
    }

    fn if_present<T>(&self, result: object_store::Result<T>) -> Result<Option<T>> {
        match result {
            Err(error @ Error::NotFound { .. }) if !error.to_string().contains("NoSuchBucket") => Ok(None),
            other => other.map(Some).map_err(|error| self.explain(error)),
        }
    }

    pub async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        let read =
            async || self.if_present(async { self.objects.get(&self.path(name)).await?.bytes().await }.await);
        match (read().await?, self.settings.folder()) {
            (None, Some(folder)) => {
                forget_missing(folder, name);
                read().await
            }
            (found, _) => Ok(found),
        }
    }

    /// An object that is too short gives fewer bytes.
    pub async fn get_range(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let (path, end) = (self.path(name), range.end);
        match self.objects.get_range(&path, range).await {
            Err(_) if self.objects.head(&path).await.is_ok_and(|found| found.size < end) => {
                Ok(Some(Bytes::new()))
            }
            read => self.if_present(read),
        }
    }

    pub async fn put(&self, name: &str, content: Bytes) -> Result<()> {
        self.objects
            .put(&self.path(name), content.into())
            .await
            .map(drop)
            .map_err(|error| self.explain(error))
    }

    /// Returns false if an object with other content is there first.
    pub async fn put_new(&self, name: &str, content: Bytes) -> Result<bool> {
        let Err(error) =
            self.objects.put_opts(&self.path(name), content.clone().into(), PutMode::Create.into()).await
        else {
            return Ok(true);
        };
        // The write may have succeeded and only its answer been lost, so compare the content.
        match self.get(name).await {
            Ok(Some(found)) => Ok(found == content),
            _ if matches!(error, Error::AlreadyExists { .. }) => Ok(false),
            _ => Err(self.explain(error)),
        }
    }

    /// Lists the objects below `folder`, including the temporary files of unfinished writes.
    pub async fn list(&self, folder: &str) -> Result<Vec<Listed>> {
        let path = self.path(folder);
        let found: Vec<_> =
            self.objects.list(Some(&path)).try_collect().await.map_err(|error| self.explain(error))?;
        let listed = found.into_iter().filter_map(|object| {
            let name = object.location.as_ref().strip_prefix(path.as_ref())?.strip_prefix('/')?.to_owned();
            Some(Listed { name, modified: object.last_modified.into() })
        });
        let files =
            self.file(folder).and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let unfinished = files.filter_map(|file| {
            let name = file.file_name().into_string().ok().filter(|name| name.contains('#'))?;
            Some(Listed { name, modified: file.metadata().ok()?.modified().ok()? })
        });
        Ok(listed.chain(unfinished).collect())
    }

    pub async fn folders(&self, folder: &str) -> Result<Vec<String>> {
        let listed = self.objects.list_with_delimiter(Some(&self.path(folder))).await;
        let folders = listed.map_err(|error| self.explain(error))?.common_prefixes;
        Ok(folders.iter().filter_map(|folder| Some(folder.filename()?.to_owned())).collect())
    }

    /// Ignores failures, since a later clean-up removes what is left.
    pub async fn remove(&self, folder: &str, names: impl IntoIterator<Item = String>) {
        let names = names.into_iter().map(|name| format!("{folder}/{name}"));
        if self.file("").is_some() {
            names.filter_map(|name| self.file(&name)).for_each(|file| drop(std::fs::remove_file(file)));
        } else {
            let paths: Vec<_> = names.map(|name| Ok(self.path(&name))).collect();
            self.objects.delete_stream(stream::iter(paths).boxed()).count().await;
        }
    }

    pub async fn remove_folder(&self, folder: &str) {
        if let Some(path) = self.file(folder) {
            let _ = std::fs::remove_dir_all(path);
            return;
        }
        let names: Vec<_> = self.list(folder).await.into_iter().flatten().map(|listed| listed.name).collect();
        // HDFS keeps folders that are empty.
        let mut folders: Vec<_> =
            names.iter().filter_map(|name| Some(name.rsplit_once('/')?.0.to_owned())).collect();
        self.remove(folder, names).await;
        if self.place().starts_with("hdfs:") {
            folders.sort_unstable();
            folders.dedup();
            self.remove(folder, folders).await;
            let _ = self.objects.delete(&self.path(folder)).await;
        }
    }
}
