//! Builds `job.c`, and has it enter its regions on the chosen engine.

use super::{Finding, setting};
use crate::stats;
use omr_abi::variant::Variant;
use omr_stats::Line;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

pub fn build(folder: &Path) -> Finding<PathBuf> {
    let (source, program) = (folder.join("doctor.c"), folder.join("omr-doctor"));
    std::fs::write(&source, include_str!("job.c")).map_err(unusable)?;
    let compiler = std::env::current_exe().map_err(unusable)?.with_file_name("omr-cc");
    let targets = format!("-fomr-targets={}", Variant::ALL.map(Variant::name).join(","));
    let built = Command::new(&compiler)
        .args(["-O2", "-Werror", &targets])
        .arg(source)
        .arg("-o")
        .arg(&program)
        .output();
    let built = built
        .map_err(|error| format!("{} cannot be run: {error}; install OpenMR again", compiler.display()))?;
    let complaint = String::from_utf8_lossy(&built.stderr);
    match built.status.success() {
        true => Ok(program),
        false if complaint.contains("[OMR") => Err(complaint.trim().into()),
        false => Err(format!(
            "{}\ncheck that clang builds a plain OpenMP program, with the C library's headers and a linker",
            complaint.trim()
        )),
    }
}

pub fn unusable(error: std::io::Error) -> String {
    let folder = std::env::temp_dir();
    format!("{} cannot hold a program: {error}; set TMPDIR to a folder that can", folder.display())
}

pub struct Job {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
    stats: PathBuf,
    messages: PathBuf,
}

impl Job {
    pub fn start(program: &Path, tries_gpu: bool) -> Finding<Self> {
        let (stats, messages) = (program.with_extension("stats"), program.with_extension("messages"));
        let mut command = Command::new(program);
        command
            .env("OMR_STRICT", "1")
            .env("OMR_STATS", &stats)
            .env_remove("OMR_CHECK")
            .env_remove("OMR_TASKS");
        if tries_gpu && setting("OMR_DEVICE").is_none_or(|device| device == "cpu") {
            command.env("OMR_DEVICE", "gpu");
        }
        // One of the regions is for the CPU alone.
        if setting("OMR_VARIANT").as_deref() == Some(Variant::Nvptx64.name()) {
            command.env_remove("OMR_VARIANT");
        }
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(&messages).map_err(unusable)?);
        let mut child = command.spawn().map_err(unusable)?;
        let answers = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        Ok(Self { child, answers, stats, messages })
    }

    pub fn enter(&mut self, word: &str) -> Finding<Line> {
        // A program that has ended says why.
        let _ = self.child.stdin.as_mut().map(|orders| writeln!(orders, "{word}"));
        match self.answers.next().and_then(Result::ok).as_deref() {
            Some("right") => stats::read(&self.stats)
                .map(|mut entries| entries.pop().unwrap_or_default())
                .map_err(|error| error.to_string()),
            Some(_) => Err("the job's result is wrong; test the nodes' memory, and please report it".into()),
            None => {
                let ending =
                    self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
                let last = self.messages("error: ").pop();
                let said = std::fs::read_to_string(&self.messages).unwrap_or_default();
                Err(last.unwrap_or(format!(
                    "the job ended with {ending}; check the limits on memory and processes\n{}",
                    said.trim()
                )))
            }
        }
    }

    /// What the runtime has said with this severity, without what is only so because the job is strict.
    pub fn messages(&self, severity: &str) -> Vec<String> {
        let said = std::fs::read_to_string(&self.messages).unwrap_or_default();
        let texts = said.lines().filter_map(|line| Some(line.split_once(severity)?.1));
        texts
            .map(|text| {
                text.split_once("cannot be distributed: ").map_or(text, |(_, cause)| cause).to_owned()
            })
            .collect()
    }
}

impl Drop for Job {
    /// Waiting closes its input, at which it ends its workers and itself.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
