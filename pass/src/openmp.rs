//! The OpenMP runtime calls that a mapper may contain. Any other keeps its region on the host.

use crate::llvm::Value;

pub const FORK: &str = "__kmpc_fork_call";
/// A fork's operands: location, count, outlined function, then its arguments.
pub const FORK_FUNCTION: usize = 2;
/// An outlined function's parameters start with two pointers to thread numbers.
pub const THREAD_PARAMETERS: usize = 2;
pub const CRITICAL_LOCK: usize = 2;
/// On the start of a critical section that stands for an `ordered` block.
pub const ORDERED: &str = "omr.ordered";
/// On the start of one that stands for a mutex or an OpenMP lock.
pub const MUTEX: &str = "omr.mutex";
/// On the start of one that the pass has put around a look at a shared counter.
pub const LOOKS: &str = "omr.looks";
pub const REDUCE_LIST: usize = 4;
pub const REDUCE_FUNCTION: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Construct {
    Fork,
    /// `num_threads` or `proc_bind`, for the next fork.
    ForkClause,
    StaticLoop,
    StaticLoopEnd,
    DynamicLoop,
    NextChunk,
    Barrier,
    Reduce,
    ReduceEnd,
    Critical,
    CriticalEnd,
    /// The start or the end of an `ordered` block, until that is made a critical section.
    Ordered,
    NewTask,
    RunTask,
    /// Tells a task where it is in the team.
    TeamQuery,
    /// Has the same answer in every task.
    Query,
    /// Has nothing to do when a task runs alone and its explicit tasks run at once.
    Nothing,
}

impl Construct {
    pub fn named(name: &str) -> Option<Self> {
        let stem =
            ["_4", "_4u", "_8", "_8u"].iter().find_map(|width| name.strip_suffix(width)).unwrap_or(name);
        Some(match stem {
            FORK => Self::Fork,
            "__kmpc_push_num_threads" | "__kmpc_push_proc_bind" => Self::ForkClause,
            "__kmpc_for_static_init" => Self::StaticLoop,
            "__kmpc_for_static_fini" => Self::StaticLoopEnd,
            "__kmpc_dispatch_init" => Self::DynamicLoop,
            "__kmpc_dispatch_next" => Self::NextChunk,
            "__kmpc_barrier" => Self::Barrier,
            "__kmpc_reduce" | "__kmpc_reduce_nowait" => Self::Reduce,
            "__kmpc_end_reduce" | "__kmpc_end_reduce_nowait" => Self::ReduceEnd,
            "__kmpc_critical" | "__kmpc_critical_with_hint" => Self::Critical,
            "__kmpc_end_critical" => Self::CriticalEnd,
            "__kmpc_ordered" | "__kmpc_end_ordered" => Self::Ordered,
            "__kmpc_omp_task_alloc" => Self::NewTask,
            "__kmpc_omp_task"
            | "__kmpc_omp_task_with_deps"
            | "__kmpc_taskloop"
            | "__kmpc_omp_task_begin_if0"
            | "__kmpc_omp_task_complete_if0" => Self::RunTask,
            "omp_get_thread_num"
            | "omp_get_num_threads"
            | "omp_in_parallel"
            | "__kmpc_master"
            | "__kmpc_masked"
            | "__kmpc_single" => Self::TeamQuery,
            "omp_get_max_threads" | "omp_get_num_procs" | "omp_get_level" | "omp_get_wtime" => Self::Query,
            "__kmpc_global_thread_num"
            | "__kmpc_dispatch_fini"
            | "__kmpc_dispatch_deinit"
            | "__kmpc_end_master"
            | "__kmpc_end_masked"
            | "__kmpc_end_single"
            | "__kmpc_omp_taskwait"
            | "__kmpc_omp_taskwait_deps_51"
            | "__kmpc_omp_wait_deps"
            | "__kmpc_omp_taskyield"
            | "__kmpc_taskgroup"
            | "__kmpc_end_taskgroup" => Self::Nothing,
            _ => return None,
        })
    }

    pub fn of(instruction: Value) -> Option<Self> {
        Self::named(
            &instruction.callee().filter(|callee| callee.is_declaration() && !callee.is_intrinsic())?.name(),
        )
    }

    /// The pass must see these in the region's own function.
    pub fn shapes_region(self) -> bool {
        matches!(self, Self::StaticLoop | Self::DynamicLoop | Self::Barrier | Self::Reduce | Self::Ordered)
    }

    pub fn among(self, instructions: &[Value]) -> Vec<Value> {
        instructions.iter().copied().filter(|&instruction| Self::of(instruction) == Some(self)).collect()
    }
}

/// Whether what follows a call, or the task that it runs, may depend on earlier tasks.
pub fn awaits_tasks(call: Value) -> bool {
    omr_libcalls::is_listed(
        "__kmpc_omp_taskwait* __kmpc_omp_wait_deps __kmpc_omp_task_with_deps __kmpc_end_taskgroup",
        &call.callee_name(),
    )
}

pub fn is_runtime_name(name: &str) -> bool {
    ["__kmpc_", "__tgt_", "omp_", "kmp_"].iter().any(|prefix| name.starts_with(prefix))
}

/// The user's word for an unsupported call.
pub fn describe(name: &str) -> String {
    let words = [
        ("doacross", "`ordered` with `depend`"),
        ("lock", "an OpenMP lock"),
        ("reduction", "a `reduction` with the `task` modifier"),
        ("taskred", "a `reduction` with the `task` modifier"),
        ("taskloop", "a strict `taskloop`"),
        ("copyprivate", "`copyprivate`"),
        ("threadprivate", "`threadprivate`"),
        ("flush", "`flush`, or an `atomic` that implies one"),
        ("__tgt_", "`target`"),
    ];
    words
        .iter()
        .find(|(part, _)| name.contains(part))
        .map_or_else(|| format!("`{name}`"), |(_, word)| (*word).to_owned())
}
