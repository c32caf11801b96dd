//! The functions that a module's undefined symbols are bound to.

use omr_abi::symbols;
use omr_libcalls::Call;

use crate::deferred::{containers, recording, watching};
use crate::libcalls::{allocation, clocks, ending, files, ostreams, output};
use crate::openmp::{control, nested, team, thread_locals, worksharing};
use crate::traps;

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
        symbols::AWAIT_TASKS => control::await_tasks,
        symbols::BARRIER => control::barrier,
        symbols::CODE => control::code,
        symbols::CONTAINER => containers::container,
        symbols::DEFER => recording::defer,
        symbols::FENCE => control::fence,
        symbols::FILE => files::file,
        symbols::FINAL_BARRIER => control::final_barrier,
        symbols::LEASE => allocation::lease,
        symbols::NESTED => nested::parallel,
        symbols::OSTREAM => ostreams::ostream,
        symbols::SETS_FORMAT => ostreams::sets_format,
        symbols::OWN_MEMORY => watching::own_memory,
        symbols::OWN_STREAM => ostreams::own_stream,
        symbols::POLL => control::poll,
        symbols::READS => watching::reads,
        symbols::REPLAY_ACCESS => watching::replay_access,
        symbols::SAVE => watching::save,
        symbols::STANDARD_OUTPUT => output::standard_output,
        symbols::STREAM => output::stream,
        symbols::STUCK => watching::stuck,
        symbols::THREAD_LOCAL => thread_locals::address,
        symbols::TOUCHED => watching::touched,
        symbols::TRAP => traps::trap,
        symbols::UPDATE => recording::update,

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
        "__kmpc_master" | "__kmpc_single" => team::is_master,
        "__kmpc_masked" => team::is_thread,
        "__kmpc_omp_task_alloc" => team::allocate_task,
        "__kmpc_omp_task" | "__kmpc_omp_task_with_deps" => team::run_task,
        "__kmpc_taskloop" => team::run_task_loop,
        "__kmpc_omp_task_begin_if0" => team::begin_task,
        "__kmpc_omp_task_complete_if0" => team::end_task,
        "omp_get_thread_num" => team::thread_number,
        "omp_get_num_threads" => team::team_size,
        "omp_get_max_threads" => team::max_threads,
        "omp_get_num_procs" => team::processors,
        "omp_get_level" => team::level,
        "omp_in_parallel" => team::in_parallel,
        "omp_get_wtime" => team::wall_time,

        "clock_gettime" => clocks::clock_gettime,
        "gettimeofday" => clocks::gettimeofday,
        "nanosleep" => clocks::nanosleep,
        "time" => clocks::time,

        "fclose" => files::fclose,
        "fflush" => output::flush,
        "perror" => output::perror,
        "putchar" => output::putchar,
        "puts" => output::puts,
        "vprintf" => output::vprintf,
        "__vprintf_chk" => output::checked_vprintf,
        "__cxa_thread_atexit" => thread_locals::register,
        "exit" => ending::exit,
        "_exit" | "_Exit" => ending::exit_at_once,
        "abort" => ending::abort,
        "_ZSt9terminatev" => ending::terminate,
        "__assert_fail" => ending::assertion_failed,

        "malloc" if tracks_heap => allocation::malloc,
        "_Znwm" | "_Znam" if tracks_heap => allocation::operator_new,
        "_ZnwmRKSt9nothrow_t" | "_ZnamRKSt9nothrow_t" if tracks_heap => allocation::operator_new_or_null,
        "aligned_alloc" | "memalign" if tracks_heap => allocation::aligned_alloc,
        "calloc" if tracks_heap => allocation::calloc,
        "realloc" if tracks_heap => allocation::realloc,
        _ if tracks_heap && omr_libcalls::classify(name) == Some(Call::Free) => allocation::free,
    }
}
