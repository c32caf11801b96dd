//! The node's cache of what it has fetched from hosts: bundles, and the store helper.

use std::fs;
use std::path::Path;

use omr_protocol::worker::content_hash;

/// Returns the cached bytes with this hash, or fetches and caches them. A damaged or read-only cache only costs a
/// fetch.
pub fn cached_or(cache: Option<&Path>, kind: &str, hash: u128, fetch: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
    let Some(path) = cache.map(|cache| cache.join(format!("{kind}-{hash:032x}"))) else { return fetch() };
    fs::read(&path).ok().filter(|bytes| content_hash(bytes) == hash).unwrap_or_else(|| {
        let bytes = fetch();
        let _ = fs::write(&path, &bytes);
        bytes
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_is_fetched_once_unless_its_copy_is_damaged() {
        let cache = tempfile::tempdir().unwrap();
        let get = |fetched: &[u8]| {
            cached_or(Some(cache.path()), "mapper", content_hash(b"code"), || fetched.to_vec())
        };
        assert_eq!(get(b"code"), b"code");
        assert_eq!(get(b"not asked for"), b"code");
        fs::write(fs::read_dir(&cache).unwrap().next().unwrap().unwrap().path(), b"cone").unwrap();
        assert_eq!(get(b"fetched again"), b"fetched again");
    }
}
