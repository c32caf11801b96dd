//! Warns of the misspelt tags that the preprocessor reached, at the user's own lines.

use crate::directive::lexer::{self, Token};
use crate::directive::near_miss;
use crate::error::{Code, Error};
use crate::terminal::printable;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(PartialEq)]
pub struct NearMiss {
    /// `None` before any line marker.
    file: Option<PathBuf>,
    line: usize,
    right: String,
}

/// Each once, however often its file is included.
pub fn find(preprocessed: &[u8], tokens: &[Token]) -> Vec<NearMiss> {
    let (mut found, mut latest_marker) = (Vec::new(), None);
    for line in lexer::lines(tokens) {
        if let Some(marker) = lexer::line_marker(line) {
            latest_marker = Some((marker, line[0].start));
        } else if let Some(right) = near_miss::correct(line) {
            let lines_since = |start| memchr::memchr_iter(b'\n', &preprocessed[start..line[0].start]).count();
            let miss = match &latest_marker {
                Some((marker, start)) => NearMiss {
                    file: Some(marker.file.clone()),
                    line: (marker.next_line + lines_since(*start)).saturating_sub(1),
                    right,
                },
                None => NearMiss { file: None, line: 1 + lines_since(0), right },
            };
            found.extend(Some(miss).filter(|miss| !found.contains(miss)));
        }
    }
    found
}

impl NearMiss {
    pub fn warn(&self, source: &Path) {
        let file = self.file.as_deref().unwrap_or(source).display();
        let text = format!("this is not a tag, so nothing is distributed; write '{}'", self.right);
        let warning = format!("{file}:{}: warning: {}", self.line, Error::new(Code::NearMiss, text));
        let _ = writeln!(std::io::stderr(), "{}", printable(&warning));
    }
}
