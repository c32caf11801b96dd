//! What a program or a worker asks of its store helper, the process that holds the clients for S3 and HDFS.
//!
//! Blocks do not pass through the socket. The helper reads and fills a memory file whose offsets are addresses.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use omr_dataset::{Manifest, Pack, Run, View, Writes};
use omr_support::message::{Number, Reason};

pub const MOST_PACK_BLOCKS: usize = 64;

/// These lead to the role of one machine or container. On a node they would hide its own.
const OF_THIS_MACHINE: [&str; 4] = ["AWS_WEB_IDENTITY_", "AWS_ROLE_", "AWS_CONTAINER_", "AWS_METADATA_"];

pub fn is_of_this_machine(variable: &str) -> bool {
    OF_THIS_MACHINE.iter().any(|own| variable.starts_with(own))
}

fn travels(variable: &str) -> bool {
    variable.starts_with("AWS_") && !is_of_this_machine(variable)
}

/// Enough to reach the store from any machine.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StoreSettings {
    /// `s3://…`, `hdfs://…` or an absolute path.
    pub place: String,
    /// Credentials and the like.
    pub variables: Vec<(String, String)>,
    /// The random content of the store's marker object, once the host has read it. By it a node tells the real store
    /// from a folder of its own at the same path.
    pub identity: Option<String>,
}

impl fmt::Debug for StoreSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.place)
    }
}

impl StoreSettings {
    pub fn from_environment() -> Result<Self, Reason> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let data_home = || variable("XDG_DATA_HOME").or_else(|| Some(variable("HOME")?.join(".local/share")));
        let given =
            variable("OMR_STORE").unwrap_or_else(|| data_home().unwrap_or_default().join("omr/store"));
        let absolute = |path: &str| std::path::absolute(path).ok()?.into_os_string().into_string().ok();
        let place = given.to_str().and_then(|text| match text.split_once("://") {
            None => absolute(text),
            Some(("file", path)) if path.starts_with('/') => absolute(path),
            Some(("s3", rest)) if !rest.is_empty() && !rest.starts_with('/') => Some(text.into()),
            Some(("hdfs", _)) => Some(text.into()),
            Some(_) => None,
        });
        let place = place.ok_or_else(|| {
            let wanted = "a folder, s3://BUCKET/PATH or hdfs://HOST:PORT/PATH";
            Number::SETTING.because(format!("OMR_STORE is {given:?}; set it to {wanted}"))
        })?;
        let texts = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let variables = texts.filter(|(name, _)| place.starts_with("s3:") && travels(name)).collect();
        Ok(Self { place, variables, identity: None })
    }

    /// `None` for S3 and HDFS.
    pub fn folder(&self) -> Option<&Path> {
        self.place.starts_with('/').then(|| Path::new(&self.place))
    }
}

/// The first message.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Greeting {
    pub settings: StoreSettings,
    /// The memory that the store helper may use for reading ahead and for uploads in progress.
    pub spare_bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum StoreRequest {
    /// Makes the store if it is new. Answered with `Settings`, for the nodes.
    Prepare {
        name: String,
    },
    /// Asks for a dataset's latest manifest. If `is_replaced`, only its version is found, so a damaged one can be
    /// replaced.
    Latest {
        name: String,
        is_replaced: bool,
    },
    /// Copies runs to addresses, and starts reading those `ahead`.
    Fill {
        name: String,
        runs: Vec<(u64, Run)>,
        ahead: Vec<Run>,
    },
    /// Answered once the blocks are copied, which may be before they are stored.
    Save {
        name: String,
        version: u64,
        addresses: Vec<u64>,
    },
    /// Waits until every pack is stored.
    Flush,
    Merge {
        views: Vec<View>,
        batches: Vec<Writes>,
    },
    Commit {
        name: String,
        manifest: Manifest,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum StoreAnswer {
    Done,
    Settings(StoreSettings),
    Manifest(Manifest),
    Pack(Pack),
    Writes(Writes),
}

/// The program's datasets during an entry.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Datasets {
    pub store: StoreSettings,
    pub views: Vec<View>,
    /// The limit on a process's memory for datasets (`OMR_WORKER_MEMORY`).
    pub most_bytes: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_go_to_the_nodes_but_the_hosts_role_does_not() {
        assert!(
            ["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_ENDPOINT_URL"]
                .into_iter()
                .all(travels)
        );
        let role = ["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"];
        assert!(!role.into_iter().any(travels));
    }
}
