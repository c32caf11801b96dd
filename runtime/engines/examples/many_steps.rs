//! Drives the real directory, scheduler and links through a stencil's time steps on simulated nodes. Prints a table.
//!
//! A node's tasks wait instead of computing. It fetches real blocks from the host, and waits for as long as those of its peers
//! would take. Its pushes are only announced, after the same wait.

mod simulated;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use omr_abi::bundle::{Loop, NestedTeams, Split, Traits};
use omr_abi::log::Log;
use omr_abi::span::Span;
use omr_abi::variant::Variant;
use omr_engines::residence::Residence;
use omr_engines::residence::home::{Guard, Home};
use omr_engines::residence::step::{Region, Step};
use omr_engines::{Division, NoBlocks, Usage};
use omr_memory::{BLOCK_BYTES, Pages, diff};
use omr_protocol::frame::{self, FrameReader};
use omr_protocol::hub::WorkerId;
use omr_protocol::memory_client::MemoryClient;
use omr_protocol::peers::{Contact, Outline, Wanted};
use omr_protocol::worker::{Entry, Order, Report, Supplied, Surroundings, VERSION};
use omr_support::message::Reason;

use self::simulated::ROUND_TRIP;

const STEP: Duration = Duration::from_millis(50);
/// At 10 Gbit/s.
const BLOCK_TIME: Duration = Duration::from_micros(55);
/// A row is one task, and one block of each of the two arrays.
const ROWS_PER_NODE: u32 = 32;
const STACK: u64 = 1;
const ARRAYS: [u64; 2] = [1 << 20, 2 << 20];
/// What a real entry changes on the stack.
const STACK_CHANGE_BYTES: usize = 2048;
const STEPS: [u32; 2] = [10, 200];

#[derive(Default)]
struct Memory {
    stack: AtomicU8,
}

impl Home for Memory {
    fn may_guard(&self, block: u64, _: u64) -> bool {
        block != STACK
    }

    fn guard(&self, _: Range<u64>, _: Guard) -> bool {
        true
    }

    fn read_open(&self, _: u64, bytes: &mut [u8; BLOCK_BYTES]) -> Option<Pages> {
        bytes.fill(0);
        bytes[..STACK_CHANGE_BYTES].fill(self.stack.load(Relaxed));
        Some(Pages::ALL)
    }

    fn read_guarded(&self, _: u64, bytes: &mut [u8; BLOCK_BYTES]) {
        bytes.fill(1);
    }

    fn write_guarded(&self, _: u64, _: &[u8; BLOCK_BYTES]) {}
}

#[derive(Default)]
struct Node {
    held: BTreeSet<u64>,
    owned: BTreeSet<u64>,
    written: BTreeSet<u64>,
    readers: BTreeMap<u64, Vec<WorkerId>>,
    /// The array that is read, and the one that is written.
    arrays: Vec<u64>,
    exchanged_blocks: u32,
}

impl Node {
    fn run(&mut self, span: Span, host: &mut MemoryClient) -> io::Result<()> {
        let rows =
            |array: u64, halo: u64| array + u64::from(span.first) - halo..array + u64::from(span.end) + halo;
        for block in rows(self.arrays[0], 1).chain(rows(self.arrays[1], 0)).chain([STACK]) {
            if self.held.insert(block) {
                host.request(&[block], false, Some(block))?;
                let is_peers = matches!(host.receive()?, Supplied::At { .. });
                self.exchanged_blocks += u32::from(is_peers);
                sleep((1 + u32::from(is_peers)) * ROUND_TRIP + BLOCK_TIME);
            }
        }
        // A neighbour takes the edges, which a real worker would notice as it serves them.
        let own = rows(self.arrays[1], 0);
        self.written.extend(
            own.clone()
                .filter(|&block| !self.owned.contains(&block) || block == own.start || block + 1 == own.end),
        );
        sleep(ROUND_TRIP + STEP * span.size() / ROWS_PER_NODE);
        Ok(())
    }

    fn serve(&mut self, mut orders: UnixStream, mut host: MemoryClient) -> io::Result<()> {
        let (mut reader, mut ends, mut whole) =
            (FrameReader::new(orders.try_clone()?), Vec::new(), Vec::new());
        diff::encode_ends(&[0; BLOCK_BYTES], &[1; BLOCK_BYTES], &mut ends);
        diff::encode(&[0; BLOCK_BYTES], &[1; BLOCK_BYTES], &mut whole);
        let mut report = |report: Report| orders.write_all(&frame::encode(&report));
        report(Report::Hello { version: VERSION, slots: 1 })?;
        loop {
            match reader.receive()?.0 {
                Order::Meet(_) => {
                    report(Report::Listening(Contact { socket: String::new(), addresses: Vec::new() }))?
                }
                Order::Settle(settlement) => {
                    self.owned.extend(settlement.owned);
                    self.readers.extend(settlement.readers);
                    self.held.retain(|block| !settlement.dropped.contains(block));
                }
                Order::Begin { entry, .. } => self.arrays.clone_from(&entry.arguments),
                Order::Run { span, .. } => {
                    self.run(span, &mut host)?;
                    report(Report::Done {
                        span,
                        log: Log::default(),
                        variant: Variant::X86_64,
                        computing: STEP,
                    })?;
                }
                Order::Seal => {
                    let outline = |block| {
                        let pushed_to = self.readers.get(&block).cloned().unwrap_or_default();
                        Outline { block, ends: ends[..].into(), pushed_to, whole: None }
                    };
                    let outlines = Vec::from_iter(std::mem::take(&mut self.written).into_iter().map(outline));
                    let pushes = outlines.iter().map(|outline| outline.pushed_to.len() as u32).sum::<u32>();
                    sleep(BLOCK_TIME * pushes);
                    report(Report::Stayed(outlines))?;
                    report(Report::Exchanged(
                        u64::from(std::mem::take(&mut self.exchanged_blocks) + pushes) * BLOCK_BYTES as u64,
                    ))?;
                    report(Report::Sealed(Default::default()))?;
                }
                Order::Deliver(blocks, wanted) => {
                    let bytes = if wanted == Wanted::Diffs { &whole[..] } else { &[1; BLOCK_BYTES] };
                    report(Report::Delivered(blocks.iter().map(|_| bytes.into()).collect()))?;
                }
                _ => {}
            }
        }
    }
}

fn plain_loop(split: Split) -> Traits {
    Traits {
        split,
        arguments: Vec::new(),
        sites: Vec::new(),
        locks: Vec::new(),
        watches: Vec::new(),
        footprints: Vec::new(),
        has_all_footprints: false,
        exact_accesses: Vec::new(),
        has_barriers: false,
        defers: false,
        checks_barriers: false,
        checks_deferred: false,
        speculates: false,
        word_bytes: 8,
        copies_bytes: false,
        nested_teams: NestedTeams::Unseen,
        stores_library_pointers: false,
        is_unrepeatable: false,
        uses_files: false,
        calls_by_pointer: false,
        is_ordered: false,
        written_through: Vec::new(),
        cancels: false,
        has_traps: false,
        host_functions: Vec::new(),
        thread_locals: Vec::new(),
        polls: false,
        logs: false,
    }
}

fn measure(nodes: u32) -> Result<(), Reason> {
    let play = |orders, memory| Node::default().serve(orders, MemoryClient::new(memory)?);
    let mut pool = simulated::pool(nodes, 1, Arc::new(play))?.with_peers(true, None);
    let (memory, tasks) = (Arc::<Memory>::default(), nodes * ROWS_PER_NODE);
    let split = Split::Loop(Loop { light: false, fusable: true, last_task_waits: false, setup_bytes: 0 });
    let program = simulated::program();
    let region =
        Arc::new(Region { name: "simulated".into(), program, bundle: b"", traits: plain_loop(split) });
    let mut residence = Residence::begin(&mut pool, Arc::clone(&memory) as _, Arc::new(NoBlocks(|_| None)));
    let (mut usage, mut started) = (Usage::default(), Instant::now());
    for count in STEPS {
        (usage, started) = (Usage::default(), Instant::now());
        for number in 0..count as usize {
            memory.stack.fetch_add(1, Relaxed);
            let entry = Entry {
                tasks,
                arguments: vec![ARRAYS[number % 2], ARRAYS[1 - number % 2]],
                ..Entry::default()
            };
            let division = Division { split, first: 0, tasks, trip: tasks.into(), chunk: 1 };
            let step = Step {
                region: Arc::clone(&region),
                entry,
                surroundings: Surroundings::default(),
                division,
                check: |_, _, _| Ok(()),
            };
            residence.run(&mut pool, step, &|_| (), &mut usage)?;
        }
    }
    let efficiency = (STEP * STEPS[1]).div_duration_f64(started.elapsed());
    let [home, between] = [usage.bytes_in + usage.bytes_out, usage.bytes_between_nodes]
        .map(|bytes| bytes / u64::from(STEPS[1]) / 1000);
    println!("| {nodes} | {efficiency:.3} | {home} kB | {between} kB |");
    Ok(())
}

fn main() -> Result<(), Reason> {
    println!(
        "| Simulated nodes | Efficiency, with steps of 50 ms | Through the host, each step | Between the nodes |"
    );
    println!("|---|---|---|---|");
    [8, 64].into_iter().try_for_each(measure)
}
