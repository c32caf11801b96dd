//! Numbered messages. Each has an entry under `docs/messages/`.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Number(pub u16);

impl Number {
    // Found while compiling.
    pub const BARRIER: Self = Self(201);
    pub const HOST_BOUND_CALL: Self = Self(202);
    pub const UNRESOLVED_CALL: Self = Self(203);
    pub const OPENMP_CONSTRUCT: Self = Self(204);
    pub const THREAD_LOCAL: Self = Self(205);
    pub const SYNCHRONISATION: Self = Self(206);
    pub const DEPENDENCE: Self = Self(207);
    pub const REDUCTION: Self = Self(208);
    pub const UNPORTABLE_CODE: Self = Self(209);
    pub const BAD_TAG: Self = Self(210);
    pub const LIBDEVICE: Self = Self(211);
    pub const COMPILER_FAULT: Self = Self(299);

    // Found while running.
    pub const SETTING: Self = Self(301);
    pub const CONFLICT: Self = Self(302);
    pub const TASK_CRASH: Self = Self(303);
    pub const ALLOCATION: Self = Self(304);
    pub const HOST_BOUND_STATE: Self = Self(305);
    pub const OVERLAP: Self = Self(306);
    pub const ENGINE: Self = Self(307);
    pub const NO_CODE: Self = Self(308);
    pub const LOG_SIZE: Self = Self(309);
    pub const CHECK: Self = Self(310);
    pub const SMALL_TEAM: Self = Self(311);
    pub const DATASET: Self = Self(312);
    pub const GPU: Self = Self(313);
    pub const OLDER_LIBRARY: Self = Self(314);
    pub const TASKS_AT_HOME: Self = Self(315);
    pub const UNORDERED: Self = Self(316);
    pub const FILE: Self = Self(317);
    pub const ABSENT_NODE: Self = Self(318);
    pub const DATA_COMES_HOME: Self = Self(319);
    pub const REPLAY: Self = Self(320);
    pub const RUNTIME_FAULT: Self = Self(399);

    pub fn because(self, text: impl Into<String>) -> Reason {
        Reason { number: self, text: text.into() }
    }
}

/// Why something could not be done: the cause, then the remedy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    pub number: Number,
    pub text: String,
}

impl Reason {
    /// The first line, and any that follow, such as a backtrace.
    fn parts(&self) -> (&str, &str) {
        self.text.split_at(self.text.find('\n').unwrap_or(self.text.len()))
    }

    pub fn on(&self, node: &str) -> Self {
        let (text, details) = self.parts();
        self.number.because(format!("{text} (on {node}){details}"))
    }
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (text, details) = self.parts();
        write!(f, "{text} [OMR{}]{details}", self.number.0)
    }
}

/// The message of a caught panic.
pub fn panic_text(payload: &(dyn std::any::Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("unknown cause")
}

/// Describes a Linux signal, in words that complete "crashed with ...".
pub fn signal_name(signal: i32) -> String {
    match signal {
        6 => "an abort".into(),
        8 => "an arithmetic fault".into(),
        9 => "a kill, as for lack of memory or stack,".into(),
        11 => "a segmentation fault".into(),
        _ => format!("signal {signal}"),
    }
}
