//! Notices a file that is not the raw data for which it would be taken.

use std::path::Path;

use omr_dataset::Element;

/// So much of a file's start is looked at.
pub const SAMPLE_BYTES: usize = 4096;
/// A few numbers can look like text by chance.
const LEAST_TEXT_BYTES: usize = 8;
const COMPRESSORS: [(&str, &str); 5] =
    [("gz", "gzip"), ("bz2", "bzip2"), ("xz", "xz"), ("zst", "zstd"), ("lz4", "lz4")];

/// For a name such as `a.npy.gz`, the command that unpacks it.
pub fn compressor_of_npy(path: &Path) -> Option<&'static str> {
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    let ending = name.rsplit_once(".npy.")?.1;
    COMPRESSORS.into_iter().find(|(known, _)| *known == ending).map(|(_, command)| command)
}

/// Whether a file that starts with `sample` is text, which makes no sense as such elements.
pub fn is_text_for(element: Element, sample: &[u8]) -> bool {
    // The sample may end within a character.
    let text = match std::str::from_utf8(sample) {
        Err(error) if error.error_len().is_none() => String::from_utf8_lossy(&sample[..error.valid_up_to()]),
        Err(_) => return false,
        Ok(text) => text.into(),
    };
    let fits = |character: char| match element.bytes {
        _ if character.is_ascii_whitespace() => true,
        // Letters are fine as single bytes, but digits with separators were meant as numbers.
        1 => character.is_ascii_digit() || ",;+-.".contains(character),
        _ => !character.is_control(),
    };
    text.len() >= LEAST_TEXT_BYTES && text.chars().all(fits)
}
