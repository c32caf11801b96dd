//! The functions that a module's undefined symbols are bound to.

use std::ffi::{CStr, CString};

use omr_format::abi;
use omr_format::library::{self, Call};

use crate::{
    critical, deferred, ending, heap, module, nested, openmp, ostream, output, replay, task, undo,
    worksharing,
};

const STANDARD_LIBRARIES: [&CStr; 4] = [c"libm.so.6", c"libgcc_s.so.1", c"libstdc++.so.6", c"libmvec.so.1"];

/// A function of this machine's libraries.
pub fn node_function(name: &str) -> Option<usize> {
    let name = CString::new(name).ok()?;
    // SAFETY: the strings are terminated, and the handle is the default one or open.
    let find =
        |handle| Some(unsafe { libc::dlsym(handle, name.as_ptr()) } as usize).filter(|&address| address != 0);
    let open = |library: &CStr| {
        // SAFETY: these libraries may be loaded into any process.
        Some(unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY) }).filter(|handle| !handle.is_null())
    };
    find(libc::RTLD_DEFAULT).or_else(|| STANDARD_LIBRARIES.into_iter().filter_map(open).find_map(find))
}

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
        abi::BARRIER => task::barrier,
        abi::CODE => module::code,
        abi::DEFER => deferred::defer,
        abi::HOST_ONLY => task::host_only,
        abi::NESTED => nested::parallel,
        abi::OSTREAM => ostream::ostream,
        abi::OWN_STREAM => ostream::own_stream,
        abi::REPLAY_ACCESS => replay::access,
        abi::SAVE => undo::save,
        abi::STANDARD_OUTPUT => output::standard_output,
        abi::STREAM => output::stream,
        abi::TOUCHED => deferred::touched,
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
        "__kmpc_critical" | "__kmpc_critical_with_hint" => critical::enter,
        "__kmpc_end_critical" => critical::leave,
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

        "fflush" => output::flush,
        "perror" => output::perror,
        "putchar" => output::putchar,
        "puts" => output::puts,
        "vprintf" => output::vprintf,
        "__vprintf_chk" => output::checked_vprintf,
        "exit" => ending::exit,
        "_exit" | "_Exit" => ending::exit_at_once,
        "abort" => ending::abort,
        "__assert_fail" => ending::assertion_failed,

        "malloc" | "_Znwm" | "_Znam" if tracks_heap => heap::malloc,
        "aligned_alloc" | "memalign" if tracks_heap => heap::aligned_alloc,
        "calloc" if tracks_heap => heap::calloc,
        "realloc" if tracks_heap => heap::realloc,
        _ if tracks_heap && library::classify(name) == Some(Call::Free) => heap::free,
    }
}
