//! Drives the real pool, links and scheduler with simulated nodes, whose tasks wait instead of computing. Prints a
//! table.

mod simulated;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use omr_abi::bundle::{Loop, Split};
use omr_abi::log::Log;
use omr_abi::span::Span;
use omr_abi::variant::Variant;
use omr_engines::{Division, Engine, Job, NoBlocks, Usage};
use omr_protocol::frame;
use omr_protocol::frame::FrameReader;
use omr_protocol::worker::{Entry, HEARTBEAT, Order, Reduction, Report, Surroundings, VERSION};
use omr_support::message::Reason;

use self::simulated::ROUND_TRIP;

const ITERATIONS: u64 = 30_000;
/// A task's record of one floating-point reduction.
const LOG_BYTES: usize = 64;

/// An iteration's share of the work, before scaling.
type Profile = fn(u64) -> f64;

/// Between a half and one and a half.
fn noise(iteration: u64) -> f64 {
    0.5 + (iteration.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as f64 / f64::from(1 << 24)
}

const PROFILES: [(&str, Profile); 2] = [
    ("falling", |iteration| (ITERATIONS - iteration) as f64 * noise(iteration)),
    ("rising", |iteration| iteration as f64 * noise(iteration)),
];

fn simulate(mut socket: UnixStream, slots: u32, tasks: u32, before: &[f64]) -> io::Result<()> {
    let ((sender, orders), mut reader) = (mpsc::channel(), FrameReader::new(socket.try_clone()?));
    std::thread::spawn(move || {
        while let Ok((order, _)) = reader.receive::<Order>() {
            let _ = match order {
                Order::Run { span, .. } => sender.send(Some(span)),
                Order::Seal => sender.send(None),
                _ => Ok(()),
            };
        }
    });
    socket.write_all(&frame::encode(&Report::Hello { version: VERSION, slots }))?;
    let (mut running, mut is_sealing) = (BinaryHeap::<Reverse<(Instant, Span)>>::new(), false);
    loop {
        let wait = running
            .peek()
            .map_or(HEARTBEAT, |Reverse((end, _))| end.saturating_duration_since(Instant::now()));
        match orders.recv_timeout(wait.min(HEARTBEAT)) {
            Ok(Some(span)) => {
                let iterations = span.iterations(tasks, ITERATIONS);
                let seconds = before[iterations.end as usize] - before[iterations.start as usize];
                running.push(Reverse((Instant::now() + ROUND_TRIP + Duration::from_secs_f64(seconds), span)));
            }
            Ok(None) => is_sealing = true,
            Err(RecvTimeoutError::Timeout) if wait >= HEARTBEAT => {
                socket.write_all(&frame::encode(&Report::Alive))?
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        while let Some(&Reverse((_, span))) =
            running.peek().filter(|Reverse((end, _))| *end <= Instant::now())
        {
            running.pop();
            let log = Log(vec![0; LOG_BYTES * span.size() as usize]);
            socket.write_all(&frame::encode(&Report::Done {
                span,
                log,
                variant: Variant::X86_64,
                computing: Default::default(),
            }))?;
        }
        if running.is_empty() && std::mem::take(&mut is_sealing) {
            socket.write_all(&frame::encode(&Report::Sealed(Default::default())))?;
        }
    }
}

fn cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: fills in the structure.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// One entry, whose work would take `ideal` seconds if it were shared perfectly.
fn measure(nodes: u32, slots: u32, (name, profile): (&str, Profile), ideal: f64) -> Result<(), Reason> {
    let shape = Loop { light: false, fusable: false, last_task_waits: false, setup_bytes: 0 };
    let (tasks, all_slots) = (shape.task_count(ITERATIONS, 8, slots, None), nodes * slots);
    let scale = ideal * f64::from(all_slots) / (0..ITERATIONS).map(profile).sum::<f64>();
    let before = (0..=ITERATIONS)
        .scan(0.0, |sum, iteration| Some(std::mem::replace(sum, *sum + scale * profile(iteration))));
    let before = Vec::from_iter(before);
    let mut pool = simulated::pool(
        nodes,
        slots,
        Arc::new(move |orders, _memory| simulate(orders, slots, tasks, &before)),
    )?;

    let division = Division { split: Split::Loop(shape), first: 0, tasks, trip: ITERATIONS, chunk: 1 };
    let job = Job {
        name: "simulated",
        program: &simulated::program(),
        bundle: b"",
        entry: &Entry { tasks, ..Entry::default() },
        surroundings: &Surroundings::default(),
        memory: Arc::new(NoBlocks(|_| None)),
        division,
        spans: &[division.left()],
        reduction: &Reduction::default(),
        named: &[],
        singly: false,
        sends_home: &|_| false,
        show: &|_| {},
        show_errors: &|_, _| {},
    };
    let (mut usage, mut spans, mut done, started, cpu) =
        (Usage::default(), 0, 0, Instant::now(), cpu_seconds());
    let mut count = |span: Span, _| {
        (spans, done) = (spans + 1, done + span.size());
        Ok(())
    };
    pool.run(&job, &mut count, &mut usage)?;
    let (seconds, cpu) = (started.elapsed().as_secs_f64(), cpu_seconds() - cpu);
    assert_eq!(done, tasks, "each task must report once");
    let (efficiency, kilobytes) = (ideal / seconds, (usage.bytes_in + usage.bytes_out) / 1000);
    println!(
        "| {all_slots} ({nodes} × {slots}) | {name} | {ideal} s | {efficiency:.3} | {spans} | {cpu:.2} s | {kilobytes} kB |"
    );
    Ok(())
}

fn main() -> Result<(), Reason> {
    println!(
        "| Simulated slots | Work per iteration | Ideal time | Efficiency | Spans | Scheduler's CPU | Traffic |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (nodes, slots) in [(39, 12), (128, 32)] {
        PROFILES.into_iter().try_for_each(|profile| measure(nodes, slots, profile, 10.0))?;
        measure(nodes, slots, PROFILES[0], 1.0)?;
    }
    Ok(())
}
