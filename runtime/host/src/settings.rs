//! The `OMR_*` environment variables.

use std::ffi::OsString;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use omr_abi::variant::Variant;
use omr_engines::MOST_WORKERS;
use omr_protocol::hub::{Hosts, Manager, Timeouts, WorkerJobs};
use omr_protocol::staging::{StagingSetup, Submitter};
use omr_protocol::store::StoreSettings;
use omr_support::message::{Number, Reason};
use omr_support::trace;

use crate::process::messages;
use crate::stats;

const MOST_TASKS: u32 = 1 << 24;
/// From a few heartbeats to a month.
const TIMEOUT_SECONDS: RangeInclusive<u32> = 2..=2_592_000;
const DEFAULT_PARTITIONS: u32 = 8;
const NODE_TIMEOUT_SECONDS: u32 = 20;
const CLUSTER_TIMEOUT_SECONDS: u32 = 60;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum EngineName {
    Off,
    Threads,
    Processes,
    Spark,
    Hadoop,
    Slurm,
    Mpi,
    Ssh,
}

/// When changes stay on the nodes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Residence {
    Never,
    IfItPays,
    Always,
}

impl Residence {
    fn from_name(name: &str) -> Option<Self> {
        match name {
            "0" => Some(Self::Never),
            "1" => Some(Self::IfItPays),
            "always" => Some(Self::Always),
            _ => None,
        }
    }
}

impl EngineName {
    const ALL: [Self; 8] = [
        Self::Threads,
        Self::Processes,
        Self::Spark,
        Self::Hadoop,
        Self::Slurm,
        Self::Mpi,
        Self::Ssh,
        Self::Off,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Threads => "threads",
            Self::Processes => "processes",
            Self::Spark => "spark",
            Self::Hadoop => "hadoop",
            Self::Slurm => "slurm",
            Self::Mpi => "mpi",
            Self::Ssh => "ssh",
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Settings {
    pub engine: EngineName,
    pub workers: Option<u32>,
    pub tasks: Option<u32>,
    /// Short entries go to the engine too.
    pub always_sends: bool,
    pub strict: bool,
    pub variant: Option<Variant>,
    pub wants_gpu: bool,
    pub check: bool,
    pub is_adverse: bool,
    /// Nodes may connect to each other.
    pub has_peers: bool,
    pub residence: Residence,
    /// The time between checkpoints of what stays there, if the user has chosen it.
    pub checkpoint: Option<Duration>,
    pub stats: Option<PathBuf>,
    pub summary: bool,
    /// The time between lines of progress, where standard error is no terminal.
    pub progress: Option<Duration>,
    /// Present for a cluster engine that has a resource manager.
    pub manager: Option<Manager>,
    /// Names the cluster's job and its log.
    pub program_name: String,
    /// Replaces `manager` where the nodes cannot reach the host.
    pub staging: Option<StagingSetup>,
    pub worker_memory: Option<u64>,
    pub address: Option<String>,
    pub ports: Option<RangeInclusive<u16>>,
    pub log: Option<PathBuf>,
    pub timeouts: Timeouts,
}

/// The settings as they are at first use, so that a program can set the variables itself before then.
pub fn settings() -> &'static Settings {
    static SETTINGS: OnceLock<Settings> = OnceLock::new();
    SETTINGS.get_or_init(read_or_stop)
}

/// Warns of each name once, although the settings are read before `main` and again at first use.
fn warn_of_misspelt_names() {
    static SAID: Mutex<Vec<Reason>> = Mutex::new(Vec::new());
    for reason in omr_support::environment::misspelt() {
        let mut said = omr_support::lock(&SAID);
        if !said.contains(&reason) {
            messages::say(None, "warning", &reason);
            said.push(reason);
        }
    }
}

pub fn read_or_stop() -> Settings {
    warn_of_misspelt_names();
    let usable = |settings: Settings| {
        settings.stats.as_deref().map_or(Ok(()), |path| stats::open(path).map(drop)).map(|()| settings)
    };
    parse(&|name| std::env::var_os(name))
        .and_then(usable)
        .unwrap_or_else(|reason| messages::stop(None, &reason))
}

type Lookup<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// An empty value counts as unset.
fn read<T>(
    lookup: Lookup<'_>,
    name: &str,
    wanted: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, Reason> {
    let Some(value) = lookup(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    let parsed = value.to_str().and_then(|value| parse(value.trim()));
    parsed
        .map(Some)
        .ok_or_else(|| Number::SETTING.because(format!("{name} is {value:?}; set it to {wanted}")))
}

fn parse(lookup: Lookup<'_>) -> Result<Settings, Reason> {
    let choice = |name, no: &str, yes: &str| {
        let parse = |value: &str| [no, yes].contains(&value).then(|| value == yes);
        read(lookup, name, &format!("{no} or {yes}"), parse).map(|value| value == Some(true))
    };
    let count = |name, range: RangeInclusive<u32>| {
        let parse = |value: &str| value.parse().ok().filter(|count| range.contains(count));
        read(lookup, name, &format!("a whole number from {} to {}", range.start(), range.end()), parse)
    };
    let seconds = |name, default: u32| {
        count(name, TIMEOUT_SECONDS).map(|seconds| Duration::from_secs(seconds.unwrap_or(default).into()))
    };
    // The program may change its folder later.
    let path = |name| lookup(name).and_then(|path| std::path::absolute(path).ok());
    let engine = |value: &str| EngineName::ALL.into_iter().find(|engine| engine.name() == value);
    let engine =
        read(lookup, "OMR_ENGINE", "threads, processes, spark, hadoop, slurm, mpi, ssh or off", engine)?;
    let strict = choice("OMR_STRICT", "0", "1")?;
    let options = |name, command: &str| {
        read(lookup, name, &format!("options of {command}, with balanced quotes"), shlex::split)
            .map(Option::unwrap_or_default)
    };
    let text = |name, wanted| read(lookup, name, wanted, |value| Some(value.to_owned()));
    let hosts = || -> Result<_, Reason> {
        let list = text("OMR_HOSTS", "names with commas between them")?;
        Ok(list.map(Hosts::List).or_else(|| path("OMR_HOSTFILE").map(|file| Hosts::File(file.into()))))
    };
    let manager = match engine {
        Some(EngineName::Slurm) => Some(Manager::Slurm(WorkerJobs {
            count: count("OMR_SLURM_JOBS", 0..=MOST_WORKERS as u32)?.unwrap_or(0),
            name: text("OMR_SLURM_JOB_NAME", "a name")?.unwrap_or("omr-worker".into()),
            options: options("OMR_SLURM_ARGS", "salloc")?,
        })),
        Some(EngineName::Mpi) => Some(Manager::Mpi(hosts()?)),
        Some(EngineName::Ssh) => Some(Manager::Ssh(hosts()?)),
        Some(EngineName::Spark) => Some(Manager::Spark {
            master: text("OMR_SPARK_MASTER", "a master's URL")?,
            arguments: options("OMR_SPARK_ARGS", "spark-submit")?,
        }),
        _ => None,
    };
    let workers = count("OMR_WORKERS", 1..=MOST_WORKERS as u32)?;
    let timeouts = Timeouts {
        node: seconds("OMR_NODE_TIMEOUT", NODE_TIMEOUT_SECONDS)?,
        cluster: seconds("OMR_CLUSTER_TIMEOUT", CLUSTER_TIMEOUT_SECONDS)?,
    };
    let gateway = read(lookup, "OMR_GATEWAY", "HOST or USER@HOST, as `ssh` takes them", parse_gateway)?;
    let submitter = match (&manager, &gateway) {
        _ if engine == Some(EngineName::Hadoop) => {
            Some((Submitter::Hadoop, options("OMR_HADOOP_ARGS", "Hadoop")?))
        }
        (Some(Manager::Slurm(_)), Some(_)) => Some((Submitter::Slurm, options("OMR_SLURM_ARGS", "srun")?)),
        (Some(Manager::Spark { master, arguments }), Some(_)) => {
            let master = master.iter().flat_map(|master| ["--master".into(), master.clone()]);
            Some((Submitter::Spark, arguments.iter().cloned().chain(master).collect()))
        }
        (Some(Manager::Mpi(_) | Manager::Ssh(_)), Some(_)) => {
            let name = engine.map_or("", EngineName::name);
            return Err(Number::SETTING.because(format!(
                "OMR_GATEWAY cannot submit to {name}; use hadoop, spark or slurm, or unset it"
            )));
        }
        _ => None,
    };
    read(lookup, trace::SETTING, trace::LEVELS, trace::parse_level)?;
    let (follows_pointers, store) =
        (choice("OMR_STAGE", "named", "reachable")?, StoreSettings::from_environment()?);
    let program = std::env::current_exe().unwrap_or_default();
    let program_name = program.file_name().unwrap_or("program".as_ref()).to_string_lossy().into_owned();
    let staging = submitter.map(|(submitter, arguments)| StagingSetup {
        submitter,
        arguments,
        gateway,
        store,
        partitions: workers.unwrap_or(DEFAULT_PARTITIONS),
        follows_pointers,
        program_name: program_name.clone(),
        log: path("OMR_LOG").map(Into::into),
        patience: timeouts.cluster,
    });
    let variant = read(lookup, "OMR_VARIANT", Variant::NAMES, Variant::from_name)?;
    if let Some(variant) = variant
        .filter(|variant| !variant.is_x86() && engine.is_none_or(|engine| engine == EngineName::Threads))
    {
        return Err(Number::SETTING.because(format!(
            "OMR_VARIANT is \"{}\", which only workers can run; set OMR_ENGINE=processes, or name a cluster",
            variant.name()
        )));
    }
    Ok(Settings {
        engine: engine.unwrap_or(EngineName::Threads),
        workers,
        tasks: count("OMR_TASKS", 1..=MOST_TASKS)?,
        always_sends: choice("OMR_PLACEMENT", "auto", "engine")? || strict,
        strict,
        variant,
        wants_gpu: choice("OMR_DEVICE", "cpu", "gpu")? || variant == Some(Variant::Nvptx64),
        check: choice("OMR_CHECK", "0", "1")?,
        is_adverse: choice("OMR_ADVERSE", "0", "1")?,
        has_peers: !choice("OMR_PEERS", "1", "0")?,
        residence: read(lookup, "OMR_RESIDENT", "0, 1 or always", Residence::from_name)?
            .unwrap_or(Residence::IfItPays),
        checkpoint: count("OMR_CHECKPOINT", 0..=*TIMEOUT_SECONDS.end())?
            .map(|seconds| Duration::from_secs(seconds.into())),
        stats: path("OMR_STATS"),
        summary: choice("OMR_SUMMARY", "0", "1")?,
        progress: count("OMR_PROGRESS", 0..=*TIMEOUT_SECONDS.end())?
            .filter(|&seconds| seconds > 0)
            .map(|seconds| Duration::from_secs(seconds.into())),
        manager,
        program_name,
        staging,
        worker_memory: read(
            lookup,
            "OMR_WORKER_MEMORY",
            "a size of at least 32M, such as 512M or 4G",
            parse_size,
        )?,
        address: read(
            lookup,
            "OMR_ADDRESS",
            "this machine's name or IP address, without a port",
            parse_address,
        )?,
        ports: read(lookup, "OMR_PORTS", "a port or a range of ports, such as 7700-7710", parse_ports)?,
        log: path("OMR_LOG"),
        timeouts,
    })
}

fn parse_address(value: &str) -> Option<String> {
    let is_name = (1..=253).contains(&value.len())
        && value.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character));
    (is_name || value.parse::<IpAddr>().is_ok()).then(|| value.to_owned())
}

fn parse_gateway(value: &str) -> Option<String> {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_.@".contains(character);
    (!value.is_empty() && !value.starts_with('-') && value.chars().all(is_plain)).then(|| value.to_owned())
}

fn parse_size(value: &str) -> Option<u64> {
    let upper = value.to_ascii_uppercase();
    let number = upper.trim_end_matches(char::is_alphabetic);
    let unit = upper[number.len()..].trim_end_matches('B').trim_end_matches('I');
    let power = ["", "K", "M", "G", "T"].iter().position(|&known| known == unit)?;
    Some((number.trim().parse::<f64>().ok()? * (1u64 << (10 * power)) as f64) as u64)
        .filter(|&bytes| bytes >= omr_paging::LEAST_BYTES)
}

fn parse_ports(value: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = value.split_once('-').unwrap_or((value, value));
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|ports| !ports.is_empty() && !ports.contains(&0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Settings, Reason> {
        parse(&|wanted| (wanted == name).then(|| value.into()))
    }

    #[test]
    fn strict_implies_sending_every_entry() {
        assert!(with("OMR_STRICT", "1").unwrap().always_sends);
        assert!(!with("OMR_STRICT", "").unwrap().always_sends);
    }

    #[test]
    fn a_malformed_value_is_quoted_with_the_remedy() {
        for (name, value) in [
            ("OMR_ENGINE", "thread"),
            ("OMR_WORKERS", "0"),
            ("OMR_TASKS", "4x"),
            ("OMR_CHECK", "yes"),
            ("OMR_PORTS", "9-8"),
            ("OMR_PORTS", "70000"),
            ("OMR_ADDRESS", "head:7700"),
            ("OMR_NODE_TIMEOUT", "1"),
            ("OMR_GATEWAY", "-oProxyCommand=x"),
            ("OMR_WORKER_MEMORY", "512"),
            ("OMR_WORKER_MEMORY", "1X"),
            ("OMR_STAGE", "all"),
            ("OMR_DEVICE", "cuda"),
        ] {
            let text = with(name, value).unwrap_err().text;
            assert!(text.starts_with(&format!("{name} is \"{value}\"; set it to ")), "{text}");
        }
    }
}
