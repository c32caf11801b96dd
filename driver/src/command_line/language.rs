//! What kind of file an input is.

use std::ffi::OsStr;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Code,
    /// To be precompiled.
    Header,
    Preprocessed,
    /// Assembly, IR and other languages, which clang compiles without OpenMR.
    Foreign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Language {
    pub form: Form,
    pub is_cxx: bool,
}

impl Language {
    /// From the value of `-x`.
    pub fn named(name: &OsStr) -> Self {
        let name = name.to_string_lossy();
        let form = match &*name {
            "c" | "c++" | "c++-module" => Form::Code,
            "c-header" | "c++-header" => Form::Header,
            "cpp-output" | "c++-cpp-output" => Form::Preprocessed,
            _ => Form::Foreign,
        };
        Self { form, is_cxx: name.starts_with("c++") }
    }

    /// From a file's name; `None` for the linker's inputs. The C++ driver reads C files as C++.
    pub fn of_file(path: &Path, driver_is_cxx: bool) -> Option<Self> {
        let extension = if path == Path::new("-") { "c" } else { path.extension()?.to_str()? };
        let (form, is_cxx) = match extension {
            "c" => (Form::Code, driver_is_cxx),
            "h" => (Form::Header, driver_is_cxx),
            "i" => (Form::Preprocessed, driver_is_cxx),
            "C" | "C++" | "CC" | "CPP" | "CXX" | "c++" | "cc" | "cp" | "cpp" | "cxx" => (Form::Code, true),
            "c++m" | "ccm" | "cppm" | "cxxm" => (Form::Code, true),
            "H" | "hh" | "hpp" | "hxx" => (Form::Header, true),
            "ii" => (Form::Preprocessed, true),
            "M" | "S" | "asm" | "bc" | "cl" | "cu" | "hip" | "ll" | "m" | "mm" | "pcm" | "s" => {
                (Form::Foreign, false)
            }
            "F" | "F90" | "F95" | "f" | "f90" | "f95" => (Form::Foreign, false),
            _ => return None,
        };
        Some(Self { form, is_cxx })
    }
}
