//! Damages real messages and gives them right checksums, so that the damage reaches the decoders.

use std::borrow::Cow;
use std::fmt::Debug;

use omr_abi::log::{Captured, Event, Log, Stream};
use omr_abi::span::Span;
use omr_abi::variant::Variant;
use omr_memory::diff;
use omr_memory::diff::{BlockChanges, LINES_PER_BLOCK};
use omr_memory::{BLOCK_BYTES, Mapping, MemoryMap, Pages};
use omr_protocol::frame;
use omr_protocol::frame::{FrameReader, HEADER_BYTES};
use omr_protocol::hub::{Claim, Command, Notice};
use omr_protocol::peers::{Outline, Settlement};
use omr_protocol::questions::Question;
use omr_protocol::worker::{Block, Ending, Entry, ErrorLine, Order, Report, Request, Surroundings};
use omr_support::message::Number;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde::ser::SerializeTuple;
use serde::{Deserialize, Serialize, Serializer};

/// Encodes as its bytes alone.
struct Raw(Vec<u8>);

impl Serialize for Raw {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut tuple = serializer.serialize_tuple(self.0.len())?;
        self.0.iter().try_for_each(|byte| tuple.serialize_element(byte))?;
        tuple.end()
    }
}

fn samples() -> Vec<Vec<u8>> {
    let (span, mut log, mut encoded) = (Span { first: 3, end: 9 }, Log::default(), Vec::new());
    log.push(&Event::Text(Stream::Stdout, b"text"));
    log.push(&Event::Object(Captured { origin: 1 << 40, on_heap: true, bytes: &[1; 9] }));
    log.push(&Event::Touched { watch: 1, start: 5, end: 6 });
    let new: Vec<u8> = (0..BLOCK_BYTES).map(|at| u8::from(at < 70 || at == 9000)).collect();
    diff::encode(&vec![0; BLOCK_BYTES], &new, &mut encoded);
    let map = MemoryMap(vec![Mapping { start: 0, end: 1 << 20, writable: true }]);
    let frames = [
        frame::encode(&Report::Done {
            span,
            log: log.clone(),
            variant: Variant::ALL[0],
            computing: Default::default(),
        }),
        frame::encode(&Report::Ended { span, log, ending: Ending::Exit(3) }),
        frame::encode(&Report::Changes(vec![BlockChanges {
            block: 7,
            fingerprint: 1,
            encoded: encoded[..].into(),
        }])),
        frame::encode(&Report::Refused(Number::ENGINE.because("why"))),
        frame::encode(&Request::Blocks {
            first: 1 << 30,
            count: 4,
            for_writing: true,
            needed: Some(5),
            is_repeated: false,
            borrows: false,
        }),
        frame::encode(&Report::Stayed(vec![Outline {
            block: 9,
            ends: [3; 30][..].into(),
            pushed_to: vec![2],
            whole: None,
        }])),
        frame::encode(&Report::Delivered(vec![[4; 20][..].into()])),
        frame::encode(&Order::Settle(Settlement {
            pushes: vec![(1, 9)],
            dropped: vec![8],
            ..Settlement::default()
        })),
        frame::encode(&Report::Errors(vec![ErrorLine {
            task: 2,
            stream: Stream::Cerr,
            text: b"late\n".into(),
        }])),
        frame::encode(&Report::Trapped { tasks: span, reason: Number::ALLOCATION.because("why") }),
        frame::encode(&Report::Filled(vec![(1 << 40, vec![7; 12].into())])),
        frame::encode(&Request::Question(Question::Read {
            path: b"/a".to_vec().into(),
            offset: 9,
            bytes: 70,
        })),
        frame::encode(&Block { pages: Pages::default(), bytes: &[5; 20] }),
        frame::encode(&Order::Begin {
            key: 1,
            entry: Cow::Owned(Entry { arguments: vec![1, 2], ..Entry::default() }),
            surroundings: Cow::Owned(Surroundings { map, ..Surroundings::default() }),
            stale: vec![4, 5],
            share_end: 9,
        }),
        frame::encode(&Notice::Claimed { worker: 1, claim: Claim { id: 2, job: 3, partition: 4 } }),
        frame::encode(&Command::Submit { job: 1, name: "a.c:1".into(), partitions: 9 }),
    ];
    frames.map(|frame| frame[HEADER_BYTES..].to_vec()).into()
}

/// Whatever is accepted must be no larger than what was sent.
fn decoded<'a, T: Deserialize<'a> + Serialize + Debug>(frame: &'a [u8]) -> Option<T> {
    frame::decode(frame)
        .ok()
        .inspect(|message| assert!(frame::encode(message).len() <= frame.len(), "{message:?}"))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 50_000, ..Default::default() })]

    #[test]
    fn damaged_messages_are_refused_or_stay_within_bounds(
        mut body in prop::sample::select(samples()),
        damage in prop::collection::vec((any::<Index>(), 0..3usize, any::<u8>(), 0..11usize), 1..4),
    ) {
        for (place, removed, byte, repeats) in damage {
            let at = place.index(body.len() + 1);
            body.splice(at..body.len().min(at + removed), std::iter::repeat_n(byte, repeats));
        }
        let frame = frame::encode(&Raw(body));
        match decoded(&frame) {
            Some(Report::Done { log, .. } | Report::Ended { log, .. }) => {
                prop_assert!(log.events().count() <= log.0.len());
            }
            Some(Report::Changes(blocks)) => for block in blocks {
                let _ = diff::decode(&block.encoded.bytes(), |line| assert!(line.index < LINES_PER_BLOCK));
            },
            _ => {}
        }
        decoded::<Request>(&frame);
        decoded::<Block>(&frame);
        decoded::<Order>(&frame);
        decoded::<Notice>(&frame);
        decoded::<Command>(&frame);
    }

    #[test]
    fn noise_is_never_a_frame(noise in prop::collection::vec(any::<u8>(), 0..64)) {
        prop_assert!(FrameReader::new(noise.as_slice()).receive::<Report>().is_err());
    }
}
