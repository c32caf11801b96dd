//! One Spark application, whose driver runs the jobs that the host asks for. `spark/Driver.java` has the lines
//! that they exchange.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Instant;

use omr_protocol::hub::Notice;
use tokio::process::Command;
use tokio::sync::mpsc::UnboundedReceiver;

use super::Hub;
use super::launcher::LaunchProcess;
use super::sessions::SPARK_LAUNCH;
use crate::Backoff;
use crate::cause::quote;
use crate::workers::BOOTSTRAP;

/// Spark ships the Janino compiler, so the bridge needs no JDK and always fits the Spark that runs it.
const SOURCES: [(&str, &str); 4] = [
    ("Start.java", include_str!("../../spark/Start.java")),
    ("Agent.java", include_str!("../../spark/Agent.java")),
    ("Partition.java", include_str!("../../spark/Partition.java")),
    ("Driver.java", include_str!("../../spark/Driver.java")),
];
const FIND_PYSPARK: &str =
    "import importlib.util as u; print(u.find_spec('pyspark').submodule_search_locations[0])";

pub struct Job {
    pub number: u64,
    pub name: String,
    pub partitions: u32,
}

/// Returns the path of `spark-submit`, and the `SPARK_HOME` to set if it was found inside Python's `pyspark`.
async fn find_spark_submit() -> io::Result<(PathBuf, Option<PathBuf>)> {
    let within = |home: &Path| Some(home.join("bin/spark-submit")).filter(|program| program.is_file());
    if let Some(home) = std::env::var_os("SPARK_HOME").filter(|home| !home.is_empty()) {
        let missing =
            || format!("SPARK_HOME is {home:?}, which has no bin/spark-submit; correct it or unset it");
        return within(home.as_ref())
            .map(|program| (program, None))
            .ok_or_else(|| io::Error::other(missing()));
    }
    if let Ok(program) = which::which("spark-submit") {
        return Ok((program, None));
    }
    for python in std::env::var_os("PYSPARK_PYTHON").into_iter().chain(["python3".into(), "python".into()]) {
        // Run outside the program's folder, which Python would search first.
        let found =
            Command::new(python).args(["-c", FIND_PYSPARK]).current_dir("/").stdin(Stdio::null()).output();
        let Ok(found) = found.await else { continue };
        let home = PathBuf::from(String::from_utf8_lossy(&found.stdout).trim_end());
        if let Some(program) = within(&home).filter(|_| found.status.success()) {
            return Ok((program, Some(home)));
        }
    }
    Err(io::Error::other("spark-submit is not found; run `pip install pyspark`, or set SPARK_HOME"))
}

pub async fn run(
    hub: &Arc<Hub>,
    master: Option<&str>,
    arguments: &[String],
    mut jobs: UnboundedReceiver<Job>,
) -> io::Result<()> {
    let ((program, home), folder) = (find_spark_submit().await?, &hub.folder.path);
    let texts =
        SOURCES.into_iter().chain([("bootstrap.sh", BOOTSTRAP)]).map(|(name, text)| (name, text.as_bytes()));
    for (name, content) in texts.chain(hub.workers.0.iter().map(|worker| (worker.machine, worker.bytes))) {
        std::fs::write(folder.join(name), content).map_err(|error| {
            io::Error::other(format!("{folder:?} cannot be written: {error}; make room there, or set TMPDIR"))
        })?;
    }
    // The bridge runs too little Java to repay the optimising compiler, which would take cores from tasks. The user's
    // options come later, and win.
    let mut java_options = OsString::from("-XX:TieredStopAtLevel=1 ");
    java_options.extend(std::env::var_os("SPARK_SUBMIT_OPTS"));
    let command = || {
        let mut command = Command::new(&program);
        command.envs(home.iter().map(|home| ("SPARK_HOME", home)));
        // Spark refuses a deploy mode beside the address of a Spark Connect server.
        command.env("SPARK_SUBMIT_OPTS", &java_options).env_remove("SPARK_REMOTE");
        command.args(["--name", &hub.setup.program_name]);
        if let Some(most) = hub.setup.most_nodes {
            command.args(["--conf", &format!("spark.executor.instances={most}")]);
            // Under dynamic allocation, that is only the number to start with.
            command.args(["--conf", &format!("spark.dynamicAllocation.maxExecutors={most}")]);
        }
        command.args(arguments).args(master.into_iter().flat_map(|master| ["--master", master]));
        command.args([
            "--deploy-mode",
            "client",
            "--class",
            "org.codehaus.janino.SimpleCompiler",
            "spark-internal",
        ]);
        command.arg(folder.join("Start.java")).arg("Start").arg(folder);
        command.args(hub.bootstrap_arguments()).arg(SPARK_LAUNCH.to_string());
        command
    };
    let (mut backoff, mut has_run) = (Backoff::default(), false);
    loop {
        let started = Instant::now();
        let mut driver = LaunchProcess::start(hub, command(), "spark").map_err(|error| {
            io::Error::other(format!("{program:?} cannot be run: {error}; check SPARK_HOME"))
        })?;
        let mut running = BTreeSet::new();
        tokio::select! { () = drive(hub, &mut driver, &mut jobs, &mut running, &mut has_run) => {}, () = hub.ended() => {} }
        let complaint = format!("spark-submit ended: {}", driver.end(true).await.line);
        if *hub.ending.borrow() {
            return Ok(());
        } else if !has_run {
            return Err(io::Error::other(format!(
                "{complaint}; check Java, OMR_SPARK_MASTER and OMR_SPARK_ARGS"
            )));
        }
        hub.host.tell(Notice::Slots(0));
        hub.host.tell(Notice::Trouble(complaint.clone()));
        for job in running {
            hub.host.tell(Notice::JobEnded { job, error: Some(complaint.clone()) });
        }
        tokio::select! { () = backoff.pause(started.elapsed()) => {}, () = hub.ended() => return Ok(()) }
    }
}

/// Returns when the driver ends.
async fn drive(
    hub: &Hub,
    driver: &mut LaunchProcess,
    jobs: &mut UnboundedReceiver<Job>,
    running: &mut BTreeSet<u64>,
    has_run: &mut bool,
) {
    loop {
        tokio::select! {
            message = driver.message() => {
                let Some(message) = message else { return };
                let Some(notice) = parse(&message) else { continue };
                *has_run = true;
                if let Notice::JobEnded { job, .. } = &notice {
                    running.remove(job);
                }
                hub.host.tell(notice);
            }
            Some(job) = jobs.recv() => {
                running.insert(job.number);
                driver.write(format!("job {} {} {}\n", job.number, job.partitions, quote(&job.name)));
            }
        }
    }
}

fn parse(message: &str) -> Option<Notice> {
    let mut words = message.splitn(3, ' ');
    match (words.next()?, words.next()?) {
        ("slots", count) => Some(Notice::Slots(count.parse().ok()?)),
        ("dynamic", "allocation") => Some(Notice::Elastic),
        ("ended", job) => Some(Notice::JobEnded { job: job.parse().ok()?, error: words.next().map(quote) }),
        _ => None,
    }
}
