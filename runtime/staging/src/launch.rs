//! Submits one job. Its script runs detached, so a dropped connection loses only the watch on it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use omr_cluster::cause::Cause;
use omr_cluster::folder::log;
use omr_cluster::workers;
use omr_protocol::staging::{StagingSetup, Submitter};

use crate::shell::{Failure, Shell};

/// The folder for jobs' files, relative to the home folder on the submitting machine.
const CACHE: &str = ".cache/omr";
const PAUSE: Duration = Duration::from_secs(1);

/// What all of a run's jobs share.
pub struct JobLauncher {
    pub shell: Shell,
    pub setup: StagingSetup,
    /// The bootstrap script's list of the executables in the archive `worker`, which lies in the shell's folder.
    pub workers: String,
}

#[derive(Default)]
pub struct Launch {
    /// The name of the job's folder within [`CACHE`].
    name: String,
    pub submitted: OnceLock<Instant>,
    /// Set when the job has ended, to the line of its output that best explains a failure.
    pub ended: OnceLock<String>,
    is_cancelled: AtomicBool,
}

fn quoted(text: &str) -> String {
    shlex::try_quote(&text.replace('\0', "")).unwrap_or_default().into_owned()
}

impl JobLauncher {
    pub fn start(self: &Arc<Self>, name: String, title: &str, records: String) -> Arc<Launch> {
        let launch = Arc::new(Launch { name, ..Launch::default() });
        let (launcher, running, title) = (Arc::clone(self), Arc::clone(&launch), title.to_owned());
        let spawned = std::thread::Builder::new().spawn(move || {
            let (Ok(complaint) | Err(complaint)) = launcher.run(&running, &title, &records);
            running.ended.get_or_init(|| complaint);
        });
        spawned.err().inspect(|error| drop(launch.ended.set(error.to_string())));
        launch
    }

    pub fn cancel(&self, launch: &Launch) {
        if !launch.is_cancelled.swap(true, Relaxed) && launch.ended.get().is_none() {
            let folder = format!("{CACHE}/{}", launch.name);
            let script = format!(
                "if [ -s {folder}/pid ]; then kill -TERM -$(cat {folder}/pid); else rm -rf {folder}; fi; true"
            );
            let _ = self.shell.run(&script);
        }
    }

    fn files(&self, title: &str, records: &str) -> Vec<(&'static str, String)> {
        let arguments: Vec<String> = self.setup.arguments.iter().map(|argument| quoted(argument)).collect();
        let (script, companion) = match self.setup.submitter {
            Submitter::Hadoop => (include_str!("../submit/hadoop.sh"), None),
            Submitter::Spark => {
                (include_str!("../submit/spark.sh"), Some(("Pipe.java", include_str!("../submit/Pipe.java"))))
            }
            Submitter::Slurm => {
                (include_str!("../submit/slurm.sh"), Some(("bootstrap.sh", workers::BOOTSTRAP)))
            }
        };
        let title = quoted(&omr_cluster::cause::quote(title));
        let script =
            format!("title={title} workers={}\nset -- {}\n{script}", self.workers, arguments.join(" "));
        [("run.sh", script), ("records", records.into())]
            .into_iter()
            .chain(companion.map(|(name, text)| (name, text.into())))
            .collect()
    }

    fn retry<T>(
        &self,
        launch: &Launch,
        patience: Duration,
        attempt: impl Fn() -> Result<T, Failure>,
    ) -> Result<T, String> {
        let started = Instant::now();
        loop {
            match attempt() {
                _ if launch.is_cancelled.load(Relaxed) && launch.submitted.get().is_none() => {
                    return Err("cancelled".into());
                }
                Ok(done) => return Ok(done),
                Err(Failure::Connection(_))
                    if started.elapsed() < patience && !launch.is_cancelled.load(Relaxed) =>
                {
                    std::thread::sleep(PAUSE)
                }
                Err(Failure::Connection(text) | Failure::Other(text)) => return Err(text),
            }
        }
    }

    fn run(&self, launch: &Launch, title: &str, records: &str) -> Result<String, String> {
        let (name, worker) =
            (&launch.name, format!("{CACHE}/worker-{}", workers::hash(self.workers.as_bytes())));
        let folder = format!("{CACHE}/{name}");
        let mut files = Vec::new();
        for (file, text) in self.files(title, records) {
            let local = format!("{name}.{file}");
            std::fs::write(self.shell.path(&local), text).map_err(|error| error.to_string())?;
            files.push((local, format!("{folder}/{file}")));
        }
        let uploaded = self.retry(launch, self.setup.patience, || {
            let prepare = format!(
                "mkdir -p {folder} && chmod 700 {CACHE} && touch -c {worker} && {{ ln -f {worker} {folder}/omr-worker || echo omr-send; }} 2>/dev/null &&
                 find {CACHE} -mindepth 1 -maxdepth 1 -mtime +30 -exec rm -rf {{}} +"
            );
            let is_missing = self.shell.run(&prepare)?.contains("omr-send");
            let worker = is_missing.then(|| ("worker".into(), format!("{folder}/omr-worker")));
            self.shell.upload(&files.iter().cloned().chain(worker).collect::<Vec<_>>())
        });
        files.iter().for_each(|(local, _)| drop(std::fs::remove_file(self.shell.path(local))));
        uploaded?;

        launch.submitted.get_or_init(Instant::now);
        // A login shell has the paths and modules that the user works with there.
        let shell = if self.shell.gateway.is_some() { "$(command -v bash || echo sh) -l" } else { "sh" };
        let watch = format!(
            "home=$PWD; cd {folder} || exit 0
             if mkdir started 2>/dev/null; then
                 chmod 700 omr-worker; ln omr-worker \"$home/{worker}\" 2>/dev/null
                 setsid sh -c 'trap : TERM; echo $$ >pid; job=$PWD {shell} \"$PWD/run.sh\" >log 2>&1; rm -f records pid; touch ended' >/dev/null 2>&1 &
             fi
             until [ -e ended ] || [ ! -e started ]; do sleep 0.2; done
             cat log; cd \"$home\" && rm -rf {folder}"
        );
        let (output, mut cause) =
            (self.retry(launch, Duration::MAX, || self.shell.run(&watch))?, Cause::default());
        for line in output.lines() {
            log(line);
            cause.consider(line);
        }
        Ok(cause.line)
    }
}
