//! A scratch folder in which shell commands run with OpenMR first on PATH.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use tempfile::TempDir;

/// A function with a tagged loop, whose directive is on line 3.
pub const SUM: &str = "long sum(int n) {
  long s = 0;
#pragma omp mapreduce for reduction(+:s)
  for (int i = 0; i < n; i++) s += i;
  return s;
}
";

/// The same, but its loop calls `TERM`.
pub const OPEN_SUM: &str = "long term(int); long sum(int n) {
  long s = 0;
#pragma omp mapreduce for reduction(+:s)
  for (int i = 0; i < n; i++) s += term(i);
  return s;
}
";

pub const TERM: &str = "long term(int i) { return i; }\n";

/// Exits with 0 if `sum` is right.
pub const MAIN: &str = "long sum(int);\nint main(void) { return sum(1000) != 499500; }\n";

pub const UNTAGGED: &str = "#include <stdio.h>\nint main(void) { return puts(\"hello\") < 0; }\n";

pub fn bin() -> PathBuf {
    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/release");
    let folder = std::env::var_os("OMR_BIN").map_or(default, PathBuf::from);
    assert!(folder.join("omr-c++").exists(), "run `make` first: {} has no omr-c++", folder.display());
    folder.canonicalize().unwrap()
}

/// The one that the wrapper runs.
static CLANG: LazyLock<String> = LazyLock::new(|| {
    let answer = Command::new(bin().join("omr")).args(["config", "--clang"]).env_remove("OMR_CLANG").output();
    String::from_utf8(answer.unwrap().stdout).unwrap().trim().into()
});

pub struct Project(TempDir);

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let project = Self(TempDir::new().unwrap());
        std::fs::create_dir(project.path("tmp")).unwrap();
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    /// A program in three files, whose region calls into another.
    pub fn with_open_region() -> Self {
        Self::new(&[("main.c", MAIN), ("sum.c", OPEN_SUM), ("term.c", TERM)])
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        command.args(["-e", "-o", "pipefail", "-c", script]).current_dir(self.0.path());
        command.env_clear().env("HOME", self.0.path()).env("TMPDIR", self.path("tmp"));
        command.env("PATH", format!("{}:{}", bin().display(), std::env::var("PATH").unwrap()));
        command.env("CLANG", &*CLANG);
        command
    }

    /// Runs a script that must succeed, and returns all that it printed.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let (status, text) = summary(self.shell(script).output().unwrap());
        assert_eq!(status, Some(0), "{script}\n{text}");
        text
    }

    /// Runs a script that must succeed without a word.
    #[track_caller]
    pub fn run_quietly(&self, script: &str) {
        assert_eq!(self.run(script), "", "{script}");
    }

    /// Runs a script that must end with status 1 and print each of `expected`.
    #[track_caller]
    pub fn fails(&self, script: &str, expected: &[&str]) -> String {
        let (status, text) = summary(self.shell(script).output().unwrap());
        assert_eq!(status, Some(1), "{script}\n{text}");
        expected.iter().for_each(|part| assert!(text.contains(part), "{script}\nwanted {part:?} in\n{text}"));
        text
    }

    /// Runs a program that must succeed with every entry on two workers, and returns the entries' regions.
    #[track_caller]
    pub fn distributes(&self, program: &str) -> Vec<String> {
        self.write("stats.jsonl", "");
        self.run(&format!("OMR_ENGINE=processes OMR_WORKERS=2 OMR_ADVERSE=1 OMR_TASKS=12 OMR_STRICT=1 OMR_STATS=stats.jsonl {program}"));
        let stats = std::fs::read_to_string(self.path("stats.jsonl")).unwrap();
        assert!(!stats.is_empty(), "{program} entered no region");
        let region = |line: &str| {
            let entry: serde_json::Value = serde_json::from_str(line).unwrap();
            assert!(entry["engine"] == "processes" && entry["fallback"].is_null(), "{line}");
            assert_eq!(
                entry["nodes"].as_array().unwrap().len() as u64,
                entry["tasks"].as_u64().unwrap().min(2),
                "{line}"
            );
            entry["region"].as_str().unwrap().rsplit('/').next().unwrap().to_owned()
        };
        stats.lines().map(region).collect()
    }

    #[track_caller]
    pub fn assert_no_temporary_files(&self) {
        self.run_quietly("ls -A tmp");
    }
}

fn summary(output: Output) -> (Option<i32>, String) {
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}
