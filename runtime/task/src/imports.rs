//! The functions that a module's undefined symbols are bound to.

use omr_format::abi;
use omr_format::library::{self, Call};

use crate::{
    allocation, clocks, control, deferred, ending, nested, openmp, output, stand_ins, watching, worksharing,
};

/// OpenMR's own version of a function, if it has one.
pub fn own_function(name: &str, tracks_heap: bool) -> Option<usize> {
    macro_rules! table {
        ($($pattern:pat $(if $condition:expr)? => $function:expr,)*) => {
            match name {
                $($pattern $(if $condition)? => Some($function as *const () as usize),)*
                _ => None,
            }
        };
    }
    table! {
        abi::AWAIT_TASKS => control::await_tasks,
        abi::BARRIER => control::barrier,
        abi::CODE => control::code,
        abi::DEFER => deferred::defer,
        abi::HOST_ONLY => control::host_only,
        abi::NESTED => nested::parallel,
        abi::OSTREAM => stand_ins::ostream,
        abi::SETS_FORMAT => stand_ins::sets_format,
        abi::OWN_STREAM => stand_ins::own_stream,
        abi::POLL => control::poll,
        abi::READS => watching::reads,
        abi::REPLAY_ACCESS => watching::replay_access,
        abi::SAVE => watching::save,
        abi::STANDARD_OUTPUT => output::standard_output,
        abi::STREAM => output::stream,
        abi::STUCK => watching::stuck,
        abi::TOUCHED => watching::touched,
        abi::UPDATE => deferred::update,

        "__kmpc_for_static_init_4" => worksharing::static_init::<i32>,
        "__kmpc_for_static_init_4u" => worksharing::static_init::<u32>,
        "__kmpc_for_static_init_8" => worksharing::static_init::<i64>,
        "__kmpc_for_static_init_8u" => worksharing::static_init::<u64>,
        "__kmpc_dispatch_init_4" => worksharing::dispatch_init::<i32>,
        "__kmpc_dispatch_init_4u" => worksharing::dispatch_init::<u32>,
        "__kmpc_dispatch_init_8" => worksharing::dispatch_init::<i64>,
        "__kmpc_dispatch_init_8u" => worksharing::dispatch_init::<u64>,
        "__kmpc_dispatch_next_4" | "__kmpc_dispatch_next_4u" => worksharing::dispatch_next::<u32>,
        "__kmpc_dispatch_next_8" | "__kmpc_dispatch_next_8u" => worksharing::dispatch_next::<u64>,
        "__kmpc_reduce" | "__kmpc_reduce_nowait" => nested::reduce,
        "__kmpc_critical" | "__kmpc_critical_with_hint" => control::enter_critical,
        "__kmpc_end_critical" => control::leave_critical,
        "__kmpc_master" | "__kmpc_single" => openmp::is_master,
        "__kmpc_masked" => openmp::is_thread,
        "__kmpc_omp_task_alloc" => openmp::allocate_task,
        "__kmpc_omp_task" | "__kmpc_omp_task_with_deps" => openmp::run_task,
        "__kmpc_omp_task_begin_if0" => openmp::begin_task,
        "__kmpc_omp_task_complete_if0" => openmp::end_task,
        "omp_get_thread_num" => openmp::thread_number,
        "omp_get_num_threads" => openmp::team_size,
        "omp_get_max_threads" => openmp::max_threads,
        "omp_get_num_procs" => openmp::processors,
        "omp_get_level" => openmp::level,
        "omp_in_parallel" => openmp::in_parallel,
        "omp_get_wtime" => openmp::wall_time,

        "clock_gettime" => clocks::clock_gettime,
        "gettimeofday" => clocks::gettimeofday,
        "nanosleep" => clocks::nanosleep,
        "time" => clocks::time,

        "fflush" => output::flush,
        "perror" => output::perror,
        "putchar" => output::putchar,
        "puts" => output::puts,
        "vprintf" => output::vprintf,
        "__vprintf_chk" => output::checked_vprintf,
        "exit" => ending::exit,
        "_exit" | "_Exit" => ending::exit_at_once,
        "abort" => ending::abort,
        "_ZSt9terminatev" => ending::terminate,
        "__assert_fail" => ending::assertion_failed,

        "malloc" if tracks_heap => allocation::malloc,
        "_Znwm" | "_Znam" if tracks_heap => allocation::operator_new,
        "aligned_alloc" | "memalign" if tracks_heap => allocation::aligned_alloc,
        "calloc" if tracks_heap => allocation::calloc,
        "realloc" if tracks_heap => allocation::realloc,
        _ if tracks_heap && library::classify(name) == Some(Call::Free) => allocation::free,
    }
}
