//! OpenMP's questions about the team, and explicit tasks, which run as soon as they are created.

use crate::libcalls::allocation;
use crate::node::TaskSettings;
use crate::openmp::control;
use crate::state::with_task;

pub extern "C" fn thread_number() -> i32 {
    with_task(|task| task.member.span.first as i32)
}

pub extern "C" fn team_size() -> i32 {
    with_task(|task| task.member.tasks as i32)
}

pub extern "C" fn max_threads() -> i32 {
    with_task(|task| {
        let openmp = task.entry.openmp;
        let at_start = if task.nesting.depth == 0 { openmp.max_threads } else { openmp.nested_max_threads };
        task.node.own_max_threads().unwrap_or(at_start)
    })
}

pub extern "C" fn processors() -> i32 {
    with_task(|task| task.entry.openmp.processors)
}

pub extern "C" fn level() -> i32 {
    with_task(|task| task.entry.openmp.level + 1 + task.nesting.depth)
}

pub extern "C" fn in_parallel() -> i32 {
    with_task(|task| task.entry.openmp.is_active.into())
}

pub extern "C" fn wall_time() -> f64 {
    with_task(|task| task.node).clock()
}

pub extern "C" fn is_master() -> i32 {
    (thread_number() == 0).into()
}

pub extern "C" fn is_thread(_location: usize, _thread: i32, filter: i32) -> i32 {
    (thread_number() == filter).into()
}

type Routine = unsafe extern "C" fn(i32, *mut ExplicitTask) -> i32;

/// The start of libomp's `kmp_task_t`. The task's private variables follow.
#[repr(C)]
pub struct ExplicitTask {
    shared: *mut u8,
    routine: Routine,
    part: i32,
    destructors: Option<Routine>,
}

/// Precedes an [`ExplicitTask`], and keeps it aligned for any private variable.
#[repr(C, align(64))]
struct Header {
    allocation: *mut libc::c_void,
    /// The size of the task, and that of its shared variables' addresses.
    bytes: (usize, usize),
    has_destructors: bool,
    is_running: bool,
    /// An untied task submits itself again to go on with its next part.
    has_next_part: bool,
    /// The task runs as part of its parent, as far as libomp knows, so these must be put back at its end.
    parents_settings: Option<TaskSettings>,
}

const DESTRUCTORS_FLAG: i32 = 8;

fn header(task: *mut ExplicitTask) -> *mut Header {
    task.cast::<Header>().wrapping_sub(1)
}

pub unsafe extern "C" fn allocate_task(
    _location: usize,
    _thread: i32,
    flags: i32,
    task_bytes: usize,
    shared_bytes: usize,
    routine: Routine,
) -> *mut ExplicitTask {
    let task_bytes = task_bytes.next_multiple_of(16);
    let allocation = allocation::malloc(2 * size_of::<Header>() + task_bytes + shared_bytes);
    assert!(!allocation.is_null(), "out of memory for an OpenMP task");
    // SAFETY: the allocation has room for alignment, the header, the task and its shared variables.
    unsafe {
        let start = allocation.byte_add(allocation.align_offset(align_of::<Header>())).cast::<Header>();
        start.write(Header {
            allocation,
            bytes: (task_bytes, shared_bytes),
            has_destructors: flags & DESTRUCTORS_FLAG != 0,
            is_running: false,
            has_next_part: false,
            parents_settings: None,
        });
        let task = start.add(1).cast::<ExplicitTask>();
        task.write(ExplicitTask {
            shared: task.byte_add(task_bytes).cast(),
            routine,
            part: 0,
            destructors: None,
        });
        task
    }
}

pub unsafe extern "C" fn begin_task(_location: usize, _thread: i32, task: *mut ExplicitTask) {
    let settings = with_task(|task| task.node).task_settings();
    // SAFETY: the task came from `allocate_task`.
    unsafe { ((*header(task)).is_running, (*header(task)).parents_settings) = (true, settings) };
}

pub unsafe extern "C" fn end_task(_location: usize, thread: i32, task: *mut ExplicitTask) {
    // SAFETY: the task came from `allocate_task`, and nothing uses it after its last part.
    unsafe {
        let header = header(task);
        while std::mem::take(&mut (*header).has_next_part) {
            ((*task).routine)(thread, task);
        }
        if let Some(destructors) = (*task).destructors.filter(|_| (*header).has_destructors) {
            let destructors = control::code(destructors as usize, 0);
            std::mem::transmute::<usize, Routine>(destructors)(thread, task);
        }
        if let Some(settings) = (*header).parents_settings {
            with_task(|task| task.node).restore_task_settings(settings);
        }
        allocation::free((*header).allocation);
    }
}

/// Running in order of creation also satisfies every `depend` clause.
pub unsafe extern "C" fn run_task(location: usize, thread: i32, task: *mut ExplicitTask) -> i32 {
    // SAFETY: the task came from `allocate_task`, with a routine of this mapper.
    unsafe {
        (*header(task)).has_next_part = (*header(task)).is_running;
        if !(*header(task)).is_running {
            begin_task(location, thread, task);
            ((*task).routine)(thread, task);
            end_task(location, thread, task);
        }
    }
    0
}

/// `__kmpc_taskloop`: runs a copy of `pattern` for each part of the loop, whose bounds are fields of the task. `copy`
/// constructs a copy's private variables, and tells it whether it has the last iteration.
pub unsafe extern "C" fn run_task_loop(
    location: usize,
    thread: i32,
    pattern: *mut ExplicitTask,
    _is_deferrable: i32,
    lower: *mut u64,
    upper: *mut u64,
    _step: i64,
    _has_no_group: i32,
    clause: i32,
    number: u64,
    copy: Option<unsafe extern "C" fn(*mut ExplicitTask, *mut ExplicitTask, i32)>,
) {
    const GRAIN_SIZE: i32 = 1;
    const NUM_TASKS: i32 = 2;
    // SAFETY: the pattern came from `allocate_task`, and the bounds lie in it. Clang counts from zero in steps of one.
    unsafe {
        let (trip, (task_bytes, shared_bytes)) = ((*upper).wrapping_add(1), (*header(pattern)).bytes);
        let parts = match clause {
            GRAIN_SIZE => trip / number.max(1),
            NUM_TASKS => number,
            _ => 1,
        };
        let parts = parts.max(1).min(trip);
        let start = |part: u64| part * (trip / parts) + part.min(trip % parts);
        let flags = if (*header(pattern)).has_destructors { DESTRUCTORS_FLAG } else { 0 };
        for part in 0..parts {
            let task = allocate_task(location, thread, flags, task_bytes, shared_bytes, (*pattern).routine);
            let shared = (*task).shared;
            task.cast::<u8>().copy_from_nonoverlapping(pattern.cast(), task_bytes + shared_bytes);
            (*task).shared = shared;
            let field =
                |in_pattern: *mut u64| task.byte_offset(in_pattern.byte_offset_from(pattern)).cast::<u64>();
            (*field(lower), *field(upper)) = (start(part), start(part + 1) - 1);
            copy.inspect(|copy| copy(task, pattern, (part + 1 == parts).into()));
            run_task(location, thread, task);
        }
        end_task(location, thread, pattern);
    }
}
