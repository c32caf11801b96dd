//! The functions that work on files. A worker has its own versions of them, which ask the host and keep a journal.

use crate::is_listed;

/// What a call works on, with the position of that argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// A file's name, as a C string.
    Path(usize),
    /// The same as a `std::string`.
    String(usize),
    /// A `FILE *`, a `DIR *`, a `gzFile` or a mapping.
    Handle(usize),
    Descriptor(usize),
    /// Nothing that exists yet, as for `tmpfile`.
    Nothing,
}

impl Subject {
    pub fn handle(self) -> Option<usize> {
        if let Self::Handle(position) = self { Some(position) } else { None }
    }
}

/// The C functions, each with the mask of the arguments that it writes through.
const FUNCTIONS: &[(Subject, u32, &str)] = &[
    (
        Subject::Path(0),
        0,
        "fopen fopen64 open open64 creat creat64 opendir access unlink remove rename mkdir",
    ),
    (Subject::Path(0), 0b10, "stat stat64 lstat lstat64"),
    (Subject::Nothing, 0, "tmpfile tmpfile64"),
    (
        Subject::Handle(0),
        0,
        "fclose fgetc getc fgetc_unlocked getc_unlocked fseek fseeko fseeko64 ftell ftello ftello64 rewind feof ferror \
         clearerr fileno setvbuf setbuf readdir readdir64 closedir __uflow munmap madvise",
    ),
    (Subject::Handle(0), !0b11, "fscanf __isoc99_fscanf __isoc23_fscanf"),
    (Subject::Handle(1), 0, "ungetc"),
    (Subject::Handle(2), 1, "fgets fgets_unlocked"),
    (Subject::Handle(3), 1, "fread fread_unlocked __fgets_chk"),
    (Subject::Handle(4), 1, "__fread_chk"),
    (Subject::Descriptor(0), 0, "close write pwrite pwrite64 lseek lseek64 fsync fdatasync fdopen"),
    (Subject::Descriptor(0), 0b10, "read pread pread64 fstat fstat64"),
    (Subject::Descriptor(4), 0, "mmap mmap64"),
];

/// zlib's functions for files.
pub const COMPRESSED: &str = "gzopen gzopen64 gzdopen gzbuffer gzread gzwrite gzgets gzgetc gzputs gzputc gzprintf gzflush \
    gzeof gzrewind gzseek gzseek64 gztell gztell64 gzclose gzclose_r gzclose_w";

/// The members of C++'s file streams and their buffers.
pub const STREAM_MEMBERS: &str = "_ZNSt13basic_filebufIc* _ZNSt14basic_?fstreamIc* _ZNSt13basic_fstreamIc* \
    _ZNSt12__basic_fileIc* _ZNKSt13basic_filebufIc* _ZNKSt14basic_?fstreamIc* _ZNKSt13basic_fstreamIc* _ZNKSt12__basic_fileIc*";

/// Those whose result the task must close again.
const OPENERS: &str = "fopen fopen64 open open64 creat creat64 opendir tmpfile tmpfile64 fdopen fileno mmap mmap64 gzopen \
    gzopen64 gzdopen";

pub(crate) fn written_arguments(name: &str) -> Option<u32> {
    FUNCTIONS.iter().find(|(_, _, names)| is_listed(names, name)).map(|&(_, writes, _)| writes)
}

/// As for the C functions. `gzprintf` has none, since its format may ask for a write.
pub fn written_by_zlib(name: &str) -> Option<u32> {
    (is_listed(COMPRESSED, name) && name != "gzprintf").then_some(if matches!(name, "gzread" | "gzgets") {
        0b10
    } else {
        0
    })
}

/// `None` for a function that neither names a file nor is given an open one. A C++ stream is not a subject.
pub fn subject(name: &str) -> Option<Subject> {
    match name {
        "getline" => Some(Subject::Handle(2)),
        "getdelim" | "__getdelim" => Some(Subject::Handle(3)),
        "gzopen" | "gzopen64" => Some(Subject::Path(0)),
        "gzdopen" => Some(Subject::Descriptor(0)),
        _ if is_listed(COMPRESSED, name) => Some(Subject::Handle(0)),
        _ if is_listed(STREAM_MEMBERS, name) && name.contains("St13_Ios_Openmode") => {
            let is_string = name.contains("basic_string").then_some(Subject::String(1));
            is_string.or(name.contains("PKc").then_some(Subject::Path(1)))
        }
        _ => FUNCTIONS.iter().find(|(_, _, names)| is_listed(names, name)).map(|&(subject, ..)| subject),
    }
}

/// Whether the result is a handle or a descriptor of the caller's own.
pub fn opens(name: &str) -> bool {
    is_listed(OPENERS, name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_has_a_subject_only_when_it_opens_a_file() {
        let member = |rest: &str| subject(&format!("_ZNSt13basic_filebufIcSt11char_traitsIcEE{rest}"));
        assert_eq!(member("4openEPKcSt13_Ios_Openmode"), Some(Subject::Path(1)));
        assert_eq!(
            member("4openERKNSt7__cxx1112basic_stringIcS1_SaIcEEESt13_Ios_Openmode"),
            Some(Subject::String(1))
        );
        assert_eq!([member("5closeEv"), member("7seekoffElSt12_Ios_SeekdirSt13_Ios_Openmode")], [None; 2]);
    }
}
