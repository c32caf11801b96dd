//! Entries that run outside the host process.

pub mod absences;

use std::sync::Arc;

use omr_abi::bundle::Place;
use omr_abi::span::Span;
use omr_abi::variant::Variant;
use omr_engines::launch::cluster::Cluster;
use omr_engines::launch::processes::Processes;
use omr_engines::staged::Staged;
use omr_engines::{Division, Engine, Job, Outcome, Policy, Pool, Trapped, Usage, heap};
use omr_protocol::hub::{Manager, Setup};
use omr_protocol::worker::{Entry, OpenMpState, Overwrite, Reduction, Surroundings};
use omr_support::machine::Machine;
use omr_support::message::{Number, Reason};

use crate::address_space;
use crate::address_space::LiveMemory;
use crate::datasets;
use crate::process::embedded::spawner;
use crate::process::engines::{engines, take_turn};
use crate::process::{calls, libomp, output};
use crate::progress::ProgressLine;
use crate::region::Loaded;
use crate::residence::{self, Cause};
use crate::results::Results;
use crate::settings::settings;

/// More workers on one machine only multiply the copies of its memory.
const MOST_DEFAULT_WORKERS: u32 = 4;

unsafe extern "C" {
    static environ: *const *const libc::c_char;
}

#[derive(Clone, Copy)]
pub enum Destination {
    Engine,
    /// One worker of one slot, for `OMR_CHECK`.
    Serial,
}

fn start(destination: Destination, openmp: OpenMpState) -> Box<dyn Engine> {
    let cores = omr_engines::cores::usable();
    let local = if settings().variant == Some(Variant::Aarch64) { Machine::Aarch64 } else { Machine::THIS };
    if let (Destination::Engine, Some(setup)) = (destination, &settings().staging) {
        return Box::new(Staged::new(spawner(), setup.clone()));
    }
    let (settings, timeouts) = (settings(), settings().timeouts);
    let (workers, cores) = match (destination, &settings.manager) {
        (Destination::Serial, _) => (1, 1),
        (Destination::Engine, None) => (settings.workers.unwrap_or(cores.min(MOST_DEFAULT_WORKERS)), cores),
        (Destination::Engine, Some(manager)) => {
            let policy = if matches!(manager, Manager::Spark { .. }) { Policy::Spark } else { Policy::Nodes };
            let threads = cores.min(openmp.max_threads.max(1) as u32) as usize;
            let host_worker = (!settings.always_sends && settings.variant.is_none())
                .then(|| Processes::new(spawner(), local, 1, threads, timeouts.node));
            return Box::new(
                Pool::new(
                    Box::new(Cluster::new(spawner(), setup(manager), absences::name)),
                    policy,
                    timeouts,
                )
                .with_host_worker(host_worker)
                .with_peers(settings.has_peers, Some(settings.ports.clone().unwrap_or(0..=0)))
                .adverse(settings.is_adverse),
            );
        }
    };
    let processes =
        Processes::new(spawner(), local, workers as usize, cores.div_ceil(workers) as usize, timeouts.node);
    let is_adverse = settings.is_adverse && matches!(destination, Destination::Engine);
    Box::new(
        Pool::new(Box::new(processes), Policy::OneMachine, timeouts)
            .with_commons()
            .with_peers(settings.has_peers, None)
            .adverse(is_adverse),
    )
}

fn setup(manager: &Manager) -> Setup {
    let settings = settings();
    Setup {
        manager: manager.clone(),
        program_name: settings.program_name.clone(),
        most_nodes: settings.workers,
        address: settings.address.clone(),
        ports: settings.ports.clone(),
        log: settings.log.clone().map(Into::into),
        timeouts: settings.timeouts,
        last_worker: 0,
    }
}

pub struct Request<'a> {
    pub place: &'static Place,
    pub loaded: &'static Loaded,
    pub entry: &'a Entry,
    pub division: Division,
    /// Those to run.
    pub tasks: Span,
    pub overwrites: Vec<Overwrite>,
    pub inputs: Vec<(u64, u64)>,
    pub outputs: Vec<(u64, u64)>,
    pub named: Vec<(u64, u64)>,
    /// As in [`Job`].
    pub singly: bool,
    pub sends_home: &'a dyn Fn(&Trapped) -> bool,
}

pub struct Answer {
    pub outcome: Outcome,
    pub memory: Arc<LiveMemory>,
}

/// Starts the engine without waiting for it. Once it is ready, returns how many tasks it can run at a time.
pub fn prepare(entry: &Entry) -> Result<Option<u32>, Reason> {
    if residence::is_on() {
        return Ok(None);
    }
    let Ok(mut engines) = engines().try_lock() else { return Ok(None) };
    let engine = &mut engines.by_destination[Destination::Engine as usize];
    heap::privately(|| engine.get_or_insert_with(|| start(Destination::Engine, entry.openmp)).prepare())
}

/// What is the same for every region. There is no map yet, and the host lends nothing.
pub fn surroundings() -> Surroundings {
    Surroundings {
        locale: output::locale(),
        // SAFETY: the C library's variable.
        environment: unsafe { environ } as u64,
        clock: libomp::omp_get_wtime(),
        variant: settings().variant,
        wants_gpu: settings().wants_gpu,
        places: libomp::places(),
        ..Surroundings::default()
    }
}

pub fn run(
    destination: Destination,
    request: Request<'_>,
    results: &mut Results,
    usage: &mut Usage,
) -> Result<Answer, Reason> {
    residence::end(Cause::Entry);
    // What the engine keeps must not lie in the program's heap, part of which may be away later.
    heap::privately(|| run_privately(destination, request, results, usage))
}

fn run_privately(
    destination: Destination,
    request: Request<'_>,
    results: &mut Results,
    usage: &mut Usage,
) -> Result<Answer, Reason> {
    let Request {
        place,
        loaded,
        entry,
        division,
        tasks,
        overwrites,
        inputs,
        outputs,
        named,
        singly,
        sends_home,
    } = request;
    let mut engines = take_turn(loaded.code.traits.polls)?;
    if engines.vouched.outdates_workers(&loaded.program) {
        engines.by_destination = Default::default();
    }
    let engine =
        engines.by_destination[destination as usize].get_or_insert_with(|| start(destination, entry.openmp));

    if loaded.code.symbols.iter().any(|symbol| omr_libcalls::is_listed("localtime_r mktime", &symbol.name)) {
        calls::load_time_zone();
    }
    let datasets = datasets::for_workers();
    let map = address_space::read_map().map_err(|error| {
        Number::ENGINE.because(format!("/proc/thread-self/maps cannot be read: {error}; mount /proc"))
    })?;
    let memory =
        Arc::new(LiveMemory { map: map.clone(), leases: Default::default(), files: Default::default() });
    let surroundings = Surroundings {
        map,
        inputs,
        outputs,
        overwrites,
        // `OMR_CHECK` compares runs byte by byte, and each would get other blocks.
        lends: settings().staging.is_none() && !settings().check && !loaded.has_own_allocator,
        may_share_files: !settings().is_adverse,
        datasets,
        ..surroundings()
    };
    let name = place.to_string();
    log::debug!("{name} goes to the engine: {division:?}");
    let line = ProgressLine::new(&name, tasks.size());
    let job = Job {
        name: &name,
        program: &loaded.program,
        bundle: loaded.bundle,
        entry,
        surroundings: &surroundings,
        memory: memory.clone(),
        division,
        spans: &[tasks],
        reduction: &Reduction::default(),
        named: &named,
        singly,
        sends_home,
        show: &|progress| line.show(progress),
        show_errors: &|worker, lines| {
            // `OMR_CHECK` runs everything twice.
            if !settings().check {
                line.suspend(|| output::show_early(&loaded.ostreams, worker, lines))
            }
        },
    };
    let outcome = engine.run(&job, &mut |span, log| results.add(entry, span, log), usage)?;
    Ok(Answer { outcome, memory })
}
