//! The objects by which the stager and the steps of one entry talk. Their names start with the entry's number.

use omr_abi::log::Log;
use omr_abi::span::Span;
use omr_abi::split::Division;
use omr_dataset::Writes;
use omr_memory::Pages;
use omr_protocol::frame;
use omr_protocol::staging::Usage;
use omr_protocol::worker::{Ending, Entry, Program, Surroundings};
use omr_support::message::Reason;
use serde::{Deserialize, Serialize};

use crate::vault::Access;

/// Neighbouring tasks go together, but each partition gets several runs of them, since loops are often uneven.
const SPANS_PER_PARTITION: u32 = 4;
const RECORD_PREFIX: &str = "omr-record ";

/// A line of the job's input.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub access: Access,
    pub entry: u64,
    pub partition: u32,
}

impl Record {
    pub fn to_line(&self) -> String {
        format!("{RECORD_PREFIX}{}\n", hex::encode(frame::encode(self)))
    }

    /// Skips any text before the record, since Hadoop starts each line with a key.
    pub fn from_line(line: &[u8]) -> Option<Self> {
        let text = str::from_utf8(line).ok()?.split_once(RECORD_PREFIX)?.1;
        frame::decode(&hex::decode(text.trim()).ok()?).ok()
    }
}

/// A block of the host's memory.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Staged {
    pub pages: Pages,
    /// `None` for zeros.
    pub place: Option<Place>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Place {
    pub pack: u64,
    pub offset: u32,
    pub bytes: u32,
}

impl Place {
    pub fn object(self) -> String {
        format!("memory/{}", self.pack)
    }

    pub fn label(self) -> String {
        format!("{} at {}", self.object(), self.offset)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    pub program: Program,
    pub bundle: Vec<u8>,
    pub entry: Entry,
    pub surroundings: Surroundings,
    pub division: Division,
    pub partitions: u32,
    pub blocks: Vec<(u64, Staged)>,
}

pub fn spans_of(partition: u32, partitions: u32, all: Span) -> Vec<Span> {
    let tasks = all.size();
    let pieces = partitions * SPANS_PER_PARTITION;
    let start = |piece: u32| all.first + (u64::from(tasks) * u64::from(piece) / u64::from(pieces)) as u32;
    // Back and forth, so that a loop whose work rises or falls is shared evenly.
    let piece = |round: u32| {
        round * partitions + if round.is_multiple_of(2) { partition } else { partitions - 1 - partition }
    };
    if tasks < pieces {
        return (all.first + partition..all.end)
            .step_by(partitions as usize)
            .map(|first| Span { first, end: first + 1 })
            .collect();
    }
    (0..SPANS_PER_PARTITION)
        .map(piece)
        .map(|piece| Span { first: start(piece), end: start(piece + 1) })
        .collect()
}

/// The results of a map step, or of the whole job.
#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    pub logs: Vec<(Span, Log)>,
    /// Each batch's changes to the host's memory, as the names of objects.
    pub batches: Vec<Vec<String>>,
    pub writes: Writes,
    pub ended: Option<(Span, Log, Ending)>,
    pub failure: Option<Reason>,
    pub usage: Usage,
}

/// A message from a step to the stager. It is the name of an object in the entry's inbox, a folder that the stager
/// lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Message {
    /// Written again and again while a step runs.
    Alive(u32),
    WantBlocks {
        first: u64,
        count: u64,
    },
    WantFunctionName(u64),
    Mapped(u32),
    Reduced,
}

impl Message {
    fn name(self) -> String {
        match self {
            Self::Alive(partition) => format!("alive-{partition}"),
            Self::WantBlocks { first, count } => format!("blocks-{first}-{count}"),
            Self::WantFunctionName(address) => format!("function-{address}"),
            Self::Mapped(partition) => format!("mapped-{partition}"),
            Self::Reduced => "reduced".into(),
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        Some(match name.split('-').collect::<Vec<_>>()[..] {
            ["alive", partition] => Self::Alive(partition.parse().ok()?),
            ["blocks", first, count] => {
                Self::WantBlocks { first: first.parse().ok()?, count: count.parse().ok()? }
            }
            ["function", address] => Self::WantFunctionName(address.parse().ok()?),
            ["mapped", partition] => Self::Mapped(partition.parse().ok()?),
            ["reduced"] => Self::Reduced,
            _ => return None,
        })
    }

    pub fn object(self, entry: u64) -> String {
        format!("{}/{}", inbox(entry), self.name())
    }

    pub fn answer(self, entry: u64) -> String {
        format!("{entry}/answers/{}", self.name())
    }
}

pub fn inbox(entry: u64) -> String {
    format!("{entry}/inbox")
}

pub fn description(entry: u64) -> String {
    format!("{entry}/description")
}

/// The name of an object that exists while the entry is wanted. Steps end when it is gone.
pub fn lifeline(entry: u64) -> String {
    format!("{entry}/wanted")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_is_in_one_partition() {
        for tasks in 1..70 {
            for partitions in 1..=tasks.min(9) {
                let spans = (0..partitions)
                    .flat_map(|partition| spans_of(partition, partitions, Span { first: 5, end: 5 + tasks }));
                let mut all: Vec<u32> = spans
                    .inspect(|span| assert!(span.size() > 0))
                    .flat_map(|span| span.first..span.end)
                    .collect();
                all.sort_unstable();
                assert_eq!(all, (5..5 + tasks).collect::<Vec<_>>());
            }
        }
    }
}
