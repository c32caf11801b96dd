//! Where OpenMR's own files are.

use crate::carried;
use crate::clang::{Clang, LLVM_MAJORS};
use crate::error::{Code, Context, Error, Result};
use std::path::PathBuf;

const RUNTIME: &str = "libomr_host.a";

pub struct Layout {
    pub folder: PathBuf,
}

impl Layout {
    /// They are inside the real executable, beside it, or in `lib/omr` of its prefix.
    pub fn find() -> Result<Self> {
        let mut beside = std::env::current_exe().context("find this program's own file")?;
        beside.pop();
        let installed = beside.with_file_name("lib/omr");
        let folder = match carried::unpack(&beside)? {
            Some(unpacked) => unpacked,
            None if !beside.join(RUNTIME).exists() && installed.exists() => installed,
            None => beside,
        };
        Ok(Self { folder })
    }

    /// One that a plugin here fits.
    pub fn clang(&self) -> Result<Clang> {
        let majors: Vec<u32> = LLVM_MAJORS.into_iter().filter(|&major| self.plugin(major).is_ok()).collect();
        if majors.is_empty() {
            self.plugin(LLVM_MAJORS[0])?;
        }
        Clang::find(&majors)
    }

    pub fn plugin(&self, llvm_major: u32) -> Result<PathBuf> {
        self.existing(&format!("libomr-{llvm_major}.so"))
    }

    pub fn runtime_archive(&self) -> Result<PathBuf> {
        self.existing(RUNTIME)
    }

    pub fn include_folder(&self) -> Result<PathBuf> {
        self.existing("include")
    }

    fn existing(&self, name: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        if path.exists() {
            return Ok(path);
        }
        let remedy =
            "run `make install` in the OpenMR checkout, or link to its commands instead of copying them";
        Err(Error::new(Code::IncompleteInstallation, format!("{} is missing; {remedy}", path.display())))
    }
}
