//! Where OpenMR's own files are.

use crate::error::{Code, Context, Error, Result};
use std::path::PathBuf;

pub struct Layout {
    folder: PathBuf,
}

impl Layout {
    /// Everything lies beside the real executable, however it was reached.
    pub fn find() -> Result<Self> {
        let mut folder = std::env::current_exe().context("find this program's own file")?;
        folder.pop();
        Ok(Self { folder })
    }

    pub fn plugin(&self) -> Result<PathBuf> {
        self.existing("libomr.so")
    }

    pub fn runtime_archive(&self) -> Result<PathBuf> {
        self.existing("libomr_host.a")
    }

    pub fn include_folder(&self) -> Result<PathBuf> {
        self.existing("include")
    }

    fn existing(&self, name: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        if path.exists() {
            return Ok(path);
        }
        let remedy = "run `make` in the OpenMR checkout, and link to its commands instead of copying them";
        Err(Error::new(Code::IncompleteInstallation, format!("{} is missing; {remedy}", path.display())))
    }
}
