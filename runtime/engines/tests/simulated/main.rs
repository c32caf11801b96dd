//! The real pool, links and schedulers, against workers that fail at chosen moments.

mod cluster;

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use omr_abi::bundle::{Loop, Split};
use omr_abi::span::Span;
use omr_dataset::{Element, Shape, Spread, View};
use omr_engines::{BlockSource, Division, Engine, Job, Outcome, Policy, Pool, Usage};
use omr_memory::{BLOCK_BYTES, HEAD_BYTES, Mapping, MemoryMap, Pages, block_start};
use omr_protocol::frame;
use omr_protocol::hub::Timeouts;
use omr_protocol::store::Datasets;
use omr_protocol::worker::{Entry, Program, Reduction, Request, Surroundings};
use omr_support::message::{Number, Reason};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::cluster::{Cluster, Fault, Script, WRITABLE_BLOCK, log_of};

const POLICIES: [Policy; 3] = [Policy::OneMachine, Policy::Nodes, Policy::Spark];

struct Secrets;

impl BlockSource for Secrets {
    fn read(&self, _: u64, bytes: &mut [u8; BLOCK_BYTES]) -> Pages {
        bytes.fill(7);
        Pages { readable: u16::MAX, writable: 0 }
    }

    fn read_head(&self, _: u64, _: &mut [u8; HEAD_BYTES]) -> bool {
        false
    }

    fn expect_changes(&self, _: u64) {}

    fn function_name(&self, _: u64) -> Option<String> {
        None
    }
}

fn pool(policy: Policy, workers: usize, slots: u32, script: Script) -> (Pool, Arc<Mutex<Script>>) {
    let script = Arc::new(Mutex::new(script));
    let timeouts = Timeouts { node: Duration::from_secs(1), cluster: Duration::from_secs(5) };
    (Pool::new(Box::new(Cluster::new(&script, workers, slots)), policy, timeouts), script)
}

fn with_faults(faults: impl IntoIterator<Item = Fault>) -> Script {
    let mut script = Script::default();
    script.faults.extend(faults);
    script
}

/// Checks that each task is reported once, and is in exactly one batch.
fn enter(pool: &mut Pool, tasks: u32, last_task_waits: bool) -> Result<Usage, Reason> {
    let (start, end) = (block_start(WRITABLE_BLOCK), block_start(WRITABLE_BLOCK + 1));
    // With odd counts of tasks, Spark's are traded for those of a worker's home.
    let scattered = (tasks % 2 == 1).then(|| View {
        name: "x".into(),
        shape: Shape { element: Element::BYTE, lengths: vec![0] },
        spread: Spread::Rows,
        addresses: 0..0,
        next_version: 1,
        extents: Default::default(),
        fault: None,
    });
    let job = Job {
        name: "a.c:1",
        program: &Program {
            key: 0,
            bundle_hash: 0,
            addresses: Vec::new(),
            libraries: Vec::new(),
            new_functions: Vec::new(),
        },
        bundle: b"",
        entry: &Entry { tasks, ..Entry::default() },
        surroundings: &Surroundings {
            map: MemoryMap(vec![Mapping { start, end, writable: true }]),
            datasets: Datasets { views: scattered.into_iter().collect(), ..Datasets::default() },
            ..Surroundings::default()
        },
        memory: Arc::new(Secrets),
        division: Division {
            chunk: 1,
            split: Split::Loop(Loop { light: false, fusable: true, last_task_waits, setup_bytes: 0 }),
            first: 0,
            tasks,
            trip: tasks.into(),
        },
        spans: &[Span { first: 0, end: tasks }],
        reduction: &Reduction::default(),
        named: &[],
        singly: false,
        sends_home: &|_| false,
        show: &|_| {},
        show_errors: &|_, _| {},
    };
    let (mut reported, mut usage) = (Vec::new(), Usage::default());
    let mut note = |span, log| {
        assert_eq!(log, log_of(span));
        reported.extend(span.first..span.end);
        Ok(())
    };
    let Outcome::Finished(batches, _) = pool.run(&job, &mut note, &mut usage)? else {
        panic!("a task ended it")
    };

    assert!(batches.iter().flatten().all(|changes| changes.block == WRITABLE_BLOCK));
    let words = batches.iter().flatten().flat_map(|changes| changes.encoded.bytes().as_chunks().0.to_vec());
    let accepted: Vec<u32> = words.map(u32::from_le_bytes).collect();
    if last_task_waits {
        assert_eq!(batches.last().unwrap()[0].encoded.bytes()[..], (tasks - 1).to_le_bytes());
    }
    for mut seen in [reported, accepted] {
        seen.sort_unstable();
        assert_eq!(seen, (0..tasks).collect::<Vec<_>>());
    }
    assert_eq!(usage.nodes.values().sum::<u32>(), tasks);
    Ok(usage)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, ..Default::default() })]

    #[test]
    fn every_task_counts_once_whatever_fails(
        (policy, is_adverse) in (prop::sample::select(&POLICIES[..]), prop::bool::weighted(0.25)),
        (workers, slots, tasks, last_task_waits) in (1..5usize, 1..4u32, 1..200u32, any::<bool>()),
        faults in prop::collection::vec(
            (0..25usize, prop::sample::select(&[
                Fault::Die, Fault::FlipBit, Fault::AnswerTwice, Fault::ChangeReadOnlyMemory, Fault::AskForTooMuch,
            ][..])),
            0..4,
        ),
    ) {
        let faults = faults.into_iter().flat_map(|(calm, fault)| std::iter::repeat_n(Fault::None, calm).chain([fault]));
        let mut pool = pool(policy, workers, slots, with_faults(faults)).0.adverse(is_adverse);
        for _ in 0..2 {
            enter(&mut pool, tasks, last_task_waits).unwrap();
        }
    }
}

#[test]
fn a_frozen_worker_is_replaced() {
    for policy in POLICIES {
        let mut pool = pool(policy, 1, 2, with_faults([Fault::None, Fault::Freeze])).0;
        assert!(enter(&mut pool, 40, false).unwrap().retries > 0);
    }
}

#[test]
fn a_stragglers_batch_is_copied_on_a_cluster() {
    for policy in [Policy::Nodes, Policy::Spark] {
        let faults = std::iter::repeat_n(Fault::None, 9).chain([Fault::Straggle]);
        assert!(enter(&mut pool(policy, 3, 2, with_faults(faults)).0, 400, false).unwrap().copies > 0);
    }
}

#[test]
fn a_task_that_is_always_killed_is_singled_out() {
    for policy in POLICIES {
        let mut script = Script::default();
        script.always_crashes = Some(777);
        let reason = enter(&mut pool(policy, 2, 3, script).0, 1000, false).unwrap_err();
        assert_eq!(reason.number, Number::TASK_CRASH);
        assert!(
            reason.text.starts_with("the task for iteration 777 crashed 4 times"),
            "{policy:?}: {reason}"
        );
    }
}

#[test]
fn a_cluster_without_workers_is_given_up_and_stays_so() {
    let (mut pool, script) = pool(Policy::Spark, 0, 1, Script::default());
    let reason = enter(&mut pool, 10, false).unwrap_err();
    assert!(reason.text.contains("Spark gives the program no executor"), "{reason}");
    let jobs = script.lock().unwrap().jobs.len();
    assert_eq!(enter(&mut pool, 10, false).unwrap_err(), reason);
    assert_eq!(script.lock().unwrap().jobs.len(), jobs);
}

#[test]
fn memory_is_not_served_between_entries() {
    let (mut pool, script) = pool(Policy::Nodes, 1, 1, Script::default());
    enter(&mut pool, 10, false).unwrap();
    let mut memory = script.lock().unwrap().memories.remove(0);
    memory
        .write_all(&frame::encode(&Request::Blocks {
            first: 1,
            count: 1,
            for_writing: false,
            needed: None,
            is_repeated: false,
            borrows: false,
        }))
        .unwrap();
    memory.set_read_timeout(Some(Duration::from_millis(500))).unwrap();
    assert!(memory.read(&mut [0]).is_err());

    // The worker that asked is gone by the next entry.
    enter(&mut pool, 10, false).unwrap();
    assert_eq!(memory.read(&mut [0]).unwrap(), 0);
}

#[test]
fn workers_begin_with_even_shares() {
    let (mut pool, script) = pool(Policy::OneMachine, 4, 1, Script::default());
    enter(&mut pool, 401, false).unwrap();
    let mut beginnings = std::mem::take(&mut script.lock().unwrap().beginnings);
    beginnings.sort_unstable();
    assert_eq!(beginnings, [(1, 0), (2, 100), (3, 200), (4, 300)]);
}

#[test]
fn an_adverse_pool_deals_single_tasks_backwards_in_turn() {
    let (pool, script) = pool(Policy::OneMachine, 3, 2, Script::default());
    enter(&mut pool.adverse(true), 7, false).unwrap();
    let mut beginnings = std::mem::take(&mut script.lock().unwrap().beginnings);
    beginnings.sort_by_key(|&(worker, _)| worker);
    assert_eq!(beginnings, [(1, 6), (1, 3), (1, 0), (2, 5), (2, 2), (3, 4), (3, 1)]);
}
