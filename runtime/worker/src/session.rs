//! Carries out the host's orders.
//!
//! One thread reads the orders and handles them in turn. `Load` describes a region, and `Begin` starts an entry into
//! it. Each `Run` hands a span to a slot; the first after a `Begin` or a `Seal` opens a batch. After `Seal`, the
//! slot that finishes last sends what the batch changed.
//!
//! **Invariant.** Tasks run only while a batch is open, and each batch starts from the host's memory as it was at the
//! entry. The host sends `Begin` and `Reduce` only between batches, so this thread changes the locale, the environment
//! and the mappings only while no task runs.

use std::convert::Infallible;
use std::ffi::CString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use omr_abi::bundle::{Bundle, Code, Content};
use omr_abi::variant::Variant;
use omr_memory::PAGE_BYTES;
use omr_protocol::frame::FrameReader;
use omr_protocol::memory_client::MemoryClient;
use omr_protocol::store::StoreSettings;
use omr_protocol::worker::{Entry, Order, Places, Program, Reduction, Report, Surroundings, VERSION};
use omr_support::lock;
use omr_support::message::{Number, Reason};
use omr_task::module::versions::warn_of_older;
use omr_task::{Linkage, Mapper, Reducer};
use rustc_hash::FxHashMap;

use crate::batch::Batch;
use crate::channel::{self, or_exit, or_give_up, or_refuse, report};
use crate::early_errors;
use crate::files::{MAY_SHARE, replacement};
use crate::host_memory::{HOST_MEMORY, HostMemory};
use crate::job::{self, Job};
use crate::leases::leases;
use crate::mirror::Mirror;
use crate::offload::{Gpu, Offload};
use crate::process::Sockets;
use crate::slots::{Assignment, Slots};
use crate::vouched::{self, Twins};
use crate::{cache, faults, peers, shelf};

struct Session {
    host_memory: &'static HostMemory,
    cache: Option<PathBuf>,
    programs: FxHashMap<u64, Program>,
    mappers: FxHashMap<u64, (&'static Code, Arc<Mapper>)>,
    gpu: Gpu,
    /// The key of the current entry's region.
    key: u64,
    offload: Option<Arc<Offload>>,
    store: StoreSettings,
    slots: u32,
    places: Option<Places>,
    locale: String,
    host_environment: u64,
    has_overwrites: bool,
    batch: Option<Batch>,
}

pub fn serve(sockets: Sockets, slots: u32, cache: Option<PathBuf>) -> io::Result<Infallible> {
    channel::open_reports(sockets.orders.try_clone()?);
    let mirror = or_give_up(Mirror::new(MemoryClient::new(sockets.memory)?));
    let host_memory = HOST_MEMORY.get_or_init(|| HostMemory::new(mirror));
    faults::install();
    let (count, slots) = (slots, Slots::start(slots)?);
    let mut orders = FrameReader::new(sockets.orders);
    let mut session = Session {
        host_memory,
        cache,
        programs: FxHashMap::default(),
        mappers: FxHashMap::default(),
        gpu: Gpu::default(),
        key: 0,
        offload: None,
        store: StoreSettings::default(),
        slots: count,
        places: None,
        locale: "C".into(),
        host_environment: 0,
        has_overwrites: false,
        batch: None,
    };
    channel::start_heartbeat(early_errors::send)?;
    report(&Report::Hello { version: VERSION, slots: count });
    loop {
        match or_exit(orders.receive()).0 {
            Order::Load(program) => drop(session.programs.insert(program.key, program.into_owned())),
            Order::Begin { key, entry, surroundings, stale, share_end } => {
                let fraction = f64::from(share_end) / f64::from(entry.tasks.max(1));
                session.begin(key, entry.into_owned(), &surroundings, stale);
                host_memory.with_pager(|pager| {
                    pager.share_end = fraction.min(1.0);
                    Ok(())
                });
            }
            Order::Run { span, singly } => {
                log::debug!("runs {span:?}");
                let job = session.job();
                session.batch.get_or_insert_with(|| Batch::open(Arc::clone(&job), session.host_environment));
                // A task may hold the mirror while it waits for a block that this thread has yet to deliver. A step
                // has no overwrites.
                if session.has_overwrites {
                    host_memory.mirror().expect(span, &job.entry);
                }
                slots.assign(Assignment {
                    job,
                    offload: session.offload.clone(),
                    span,
                    singly,
                    places: session.places,
                });
            }
            Order::Seal => {
                let batch = session.batch.take().ok_or(io::ErrorKind::InvalidData)?;
                slots.when_idle(|| batch.seal());
            }
            Order::Reduce(reduction) => session.reduce(reduction.into_owned()),
            Order::Share(files) => host_memory.mirror().open_commons(&files),
            Order::Meet(meeting) => peers::meet(meeting),
            Order::Introduce(contacts) => peers::introduce(contacts),
            Order::Settle(settlement) => match host_memory.mirror().settle(settlement) {
                Err(error) if error.kind() == io::ErrorKind::TimedOut => channel::exit(),
                settled => or_give_up(settled),
            },
            Order::Deliver(blocks, wanted) => {
                report(&Report::Delivered(or_exit(shelf::deliver(&blocks, wanted))))
            }
            Order::Stage(_) => return Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

impl Session {
    fn job(&self) -> Arc<Job> {
        lock(&job::CURRENT).clone().expect("an order came before its entry began")
    }

    fn begin(&mut self, key: u64, entry: Entry, surroundings: &Surroundings, stale: Vec<u64>) {
        if rustix::param::page_size() != PAGE_BYTES {
            or_refuse(Err(Number::NO_CODE
                .because("its kernel's pages are not of 4 KiB, as the host's are; use a kernel whose are")))
        }
        let shown = &surroundings.datasets;
        let is_store_new = std::mem::replace(&mut self.store, shown.store.clone()) != shown.store;
        (self.places, self.has_overwrites) = (surroundings.places, !surroundings.overwrites.is_empty());
        leases().begin(surroundings.lends);
        early_errors::begin_entry();
        self.host_memory.begin(surroundings, stale, is_store_new, self.slots, self.cache.as_deref());
        crate::questions::begin_entry();
        MAY_SHARE.store(surroundings.may_share_files, Ordering::Relaxed);
        or_refuse(self.set_locale(&surroundings.locale));
        if let Some(program) = self.programs.get(&key).filter(|_| !self.mappers.contains_key(&key)) {
            let fetch = || or_exit(or_give_up(self.host_memory.mirror().source()).bundle());
            let bundle = cache::cached_or(self.cache.as_deref(), "mapper", program.bundle_hash, fetch);
            self.mappers.insert(
                key,
                or_refuse(load(
                    program,
                    &bundle,
                    surroundings.variant.filter(|&variant| variant != Variant::Nvptx64),
                )),
            );
        }
        (self.key, self.host_environment) = (key, surroundings.environment);
        let (code, mapper) = self.mappers.get(&key).expect("an entry began before its code came");
        self.offload = self
            .gpu
            .offload(self.host_memory, &self.programs[&key], code, &entry, surroundings)
            .map(Arc::new);
        let clocks = (surroundings.clock, Instant::now());
        let twins = Twins::new(code, &self.programs[&key].addresses);
        let job = Job {
            host_memory: self.host_memory,
            mapper: Arc::clone(mapper),
            entry,
            clocks,
            twins,
            is_step: shelf::shelf().step > 0,
        };
        *lock(&job::CURRENT) = Some(Arc::new(job));
    }

    fn set_locale(&mut self, locale: &str) -> Result<(), Reason> {
        if self.locale != locale {
            if !CString::new(locale)
                // SAFETY: the name is terminated, and no task runs.
                .is_ok_and(|name| !unsafe { libc::setlocale(libc::LC_ALL, name.as_ptr()) }.is_null())
            {
                return Err(Number::HOST_BOUND_STATE
                    .because(format!("a node lacks the locale `{locale}`; install it there")));
            }
            self.locale = locale.to_owned();
        }
        Ok(())
    }

    fn reduce(&self, Reduction { mut log, writes }: Reduction) {
        if !log.0.is_empty() {
            let (job, (code, mapper)) = (self.job(), &self.mappers[&self.key]);
            let addresses = &self.programs[&self.key].addresses;
            // The host can fold whatever cannot be folded here.
            let reducer = Reducer::load(Linkage { code, addresses, on_host: false, replacement }).ok();
            log = reducer
                .and_then(|reducer| {
                    omr_task::deferred::fold::fold(&*job, (mapper, &reducer), &job.entry, &log)
                })
                .unwrap_or(log);
        }
        report(&Report::Reduced(log, self.host_memory.with_pager(|pager| pager.merge(writes))));
    }
}

fn load(
    program: &Program,
    bundle: &[u8],
    variant: Option<Variant>,
) -> Result<(&'static Code, Arc<Mapper>), Reason> {
    for path in &program.libraries {
        // The node may keep the library in another folder.
        let names = [path.as_str(), path.rsplit('/').next().unwrap_or(path)];
        let open = |name: CString| {
            // SAFETY: the user vouched for this library, and the name is terminated.
            !unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL) }.is_null()
        };
        if !names.into_iter().flat_map(CString::new).any(open) {
            return Err(Number::NO_CODE.because(format!("a node cannot load {path}; install it there")));
        }
    }
    vouched::send_errors_home();
    match Bundle::decode(bundle) {
        Ok((Bundle { content: Content::Code(code), .. }, _)) => {
            let mapper = Mapper::load(
                Linkage { code: &code, addresses: &program.addresses, on_host: false, replacement },
                variant,
            )?;
            warn_of_older(&program.new_functions)
                .into_iter()
                .for_each(|warning| report(&Report::Warning(warning)));
            Ok((Box::leak(code), Arc::new(mapper)))
        }
        _ => Err(Number::NO_CODE.because("a worker cannot read its code; build the program again")),
    }
}
