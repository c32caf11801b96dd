//! Names by which generated code and the runtime find each other.

/// The allocated section that holds a program's bundles.
pub const BUNDLE_SECTION: &str = "omr_bundles";

/// Holds each file's bitcode, and is not loaded.
pub const UNIT_SECTION: &str = ".omr.unit";
/// Lists, one per line, the ids of the regions that wait for the link step.
pub const OPEN_SECTION: &str = ".omr.open";
/// Metadata on the stub by which `omr-cc` asks for the link step. It names the linked program.
pub const LINK_REQUEST: &str = "omr.link";

/// Whether the runtime can be linked into programs for this target.
pub fn is_host_triple(triple: &str) -> bool {
    triple.starts_with("x86_64") && triple.contains("linux") && !triple.ends_with("x32")
}

// Called at the region's place in the program, in this order.
pub const PUSH_INPUT: &str = "__omr_push_input";
pub const TRIGGER_AND_WAIT: &str = "__omr_trigger_and_wait";
pub const RETRIEVE_OUTPUT: &str = "__omr_retrieve_output";
pub const FINISH: &str = "__omr_finish";

/// In the name of the description that the wrapper puts after a dataset's declaration.
pub const DATASET_DESCRIPTION: &str = "__omr_data_";
/// Followed by a dataset's name. The program keeps the dataset's address there; a mapper gets that address itself.
pub const DATASET: &str = "omr.dataset.";
/// Called with each description before `main`.
pub const DECLARE_DATASET: &str = "__omr_declare_dataset";

/// The flags of a dataset, as in `omr.h`.
pub mod dataset_flags {
    pub const ROWS: u64 = 1;
    pub const BLOCKS: u64 = 2;
    pub const CREATE: u64 = 4;
}

/// A symbol that a file defines if it replaces `operator new`.
pub const REPLACES_NEW: &str = "omr.replaces_new";
/// A symbol that a file defines if it uses `signgam`, which `lgamma` sets.
pub const USES_SIGNGAM: &str = "omr.uses_signgam";
/// Marks the declaration of a function that the user vouches is safe to call on a worker.
pub const VOUCHED: &str = "omr-vouched";

/// The metadata by which the legality stage tells the verifier why an access is safe.
pub mod proof {
    pub const KEY: &str = "omr.proof";
    pub const PRIVATE: &str = "private";
    pub const EARLY: &str = "early";
    pub const APART: &str = "apart";
    /// The pass has added it, and the call that follows reads the same bytes.
    pub const PART_OF_CALL: &str = "part of call";
    /// The runtime checks that it is private.
    pub const CHECKED: &str = "checked";
    pub const WATCHED: &str = "watched";
}

/// The mapper's entry point: `void (i64 *arguments)`.
pub const MAP: &str = "omr.map";

/// The reducer's `void (void *inputs)` that has the effect of a deferred site.
pub fn replay(site: usize) -> String {
    format!("omr.replay.{site}")
}

/// The reducer's `void (void **into, void **from)` that combines two partial results.
pub fn combine(site: usize) -> String {
    format!("omr.combine.{site}")
}

/// The symbol that a module uses for the host's address of `name`.
pub fn host_address(name: &str) -> String {
    format!("omr.host.{name}")
}

/// The program's `void *(void)` that returns the address of a thread-local variable in the calling thread.
pub fn thread_local(name: &str) -> String {
    format!("omr.thread_local.{name}")
}

// Called by mappers and reducers. `omr-task` defines and describes them.
pub const AWAIT_TASKS: &str = "__omr_await_tasks";
pub const BARRIER: &str = "__omr_barrier";
pub const CODE: &str = "__omr_code";
pub const CONTAINER: &str = "__omr_container";
pub const DEFER: &str = "__omr_defer";
pub const FENCE: &str = "__omr_fence";
pub const FILE: &str = "__omr_file";
pub const FINAL_BARRIER: &str = "__omr_final_barrier";
pub const LEASE: &str = "__omr_lease";
pub const NESTED: &str = "__omr_nested";
pub const OSTREAM: &str = "__omr_ostream";
pub const OWN_MEMORY: &str = "__omr_own_memory";
pub const OWN_STREAM: &str = "__omr_own_stream";
pub const POLL: &str = "__omr_poll";
pub const READS: &str = "__omr_reads";
pub const REPLAY_ACCESS: &str = "__omr_replay_access";
pub const SAVE: &str = "__omr_save";
pub const SETS_FORMAT: &str = "__omr_sets_format";
pub const STANDARD_OUTPUT: &str = "__omr_standard_output";
pub const STREAM: &str = "__omr_stream";
pub const STUCK: &str = "__omr_stuck";
pub const THREAD_LOCAL: &str = "__omr_thread_local";
pub const TOUCHED: &str = "__omr_touched";
pub const TRAP: &str = "__omr_trap";
pub const UPDATE: &str = "__omr_update";

/// All that the runtime provides to mappers and reducers in place of libomp, and besides the C library.
pub const PROVIDED: &str = "__omr_* __kmpc_for_static_init_* __kmpc_dispatch_init_* __kmpc_dispatch_next_* __kmpc_reduce \
    __kmpc_reduce_nowait __kmpc_critical __kmpc_critical_with_hint __kmpc_end_critical __kmpc_master __kmpc_masked \
    __kmpc_single __kmpc_omp_task __kmpc_omp_task_alloc __kmpc_omp_task_with_deps __kmpc_omp_task_begin_if0 \
    __kmpc_omp_task_complete_if0 __kmpc_taskloop omp_get_thread_num omp_get_num_threads omp_get_max_threads omp_get_num_procs \
    omp_get_level omp_in_parallel omp_get_wtime";

/// Tells [`READS`] how far a library function reads from a pointer.
#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(u32)]
pub enum Measure {
    /// As many bytes as the limit.
    Bytes,
    /// A C string, up to the limit.
    Text,
    /// The characters that could be part of a number.
    Number,
    /// libstdc++'s `std::string`, with its characters.
    String,
    Everything,
    /// The texts in a `va_list`. The limit is the address of its format.
    Arguments,
}

/// Tells [`LEASE`] where a task is. Between `Begin` and `End` it makes a call whose allocations may outlast it.
#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(u32)]
pub enum Leasing {
    Begin,
    End,
    /// It catches an exception, which such a call may have thrown.
    Catch,
    /// As `Begin`, where a worker could not tell that an allocation of its own is left behind.
    Insist,
}

/// Tells [`NESTED`] how a nested region may be shared out.
#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(u32)]
pub enum Sharing {
    Whole,
    Parts,
    /// On the host such a call may reach code that knows only OpenMP's own threads.
    PartsWithPointerCalls,
}

/// Given to [`READS`] by the reducer, in place of the number of a watch.
pub const IN_REPLAY: u32 = u32::MAX;

#[cfg(test)]
mod tests {
    use super::dataset_flags::{BLOCKS, CREATE, ROWS};

    /// C cannot read these constants, so the header repeats them.
    #[test]
    fn the_datasets_flags_are_those_of_the_header() {
        for (name, value) in [("ROWS", ROWS), ("BLOCKS", BLOCKS), ("CREATE", CREATE)] {
            assert!(
                include_str!("../../../include/omr.h").contains(&format!("#define OMR_{name} {value}\n"))
            );
        }
    }
}
