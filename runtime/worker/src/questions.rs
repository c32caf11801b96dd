//! The functions of the C library that must give the host's answer, such as `getpid` and `localtime_r`.

use std::ffi::{CStr, c_char, c_int, c_long};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use libc::{time_t, tm};
use omr_abi::files::FIRST_TASK_DESCRIPTOR;
use omr_protocol::questions::{Answer, HostCall, Question};
use omr_support::message::Number;
use omr_task::{errno, set_errno};

use crate::channel::{or_exit, or_give_up, refuse};
use crate::host_memory::HOST_MEMORY;

/// `deed` completes "a task ...".
pub fn go_home(deed: &str) -> ! {
    refuse(Number::HOST_BOUND_STATE.because(format!("a task {deed}, which only the host can do")))
}

/// Never returns [`Answer::HostOnly`].
pub fn ask(question: Question) -> Answer {
    let (host, own_errno) = (HOST_MEMORY.get().expect("a task runs before its entry"), errno());
    let answer = or_exit(or_give_up(host.mirror().source()).question(question));
    set_errno(own_errno);
    match answer {
        Answer::HostOnly(deed) => refuse(Number::HOST_BOUND_STATE.because(format!("a task {deed}"))),
        answer => answer,
    }
}

/// Returns the result, the structure that the call has filled, and the text that belongs to it.
fn call(call: HostCall) -> (i64, Vec<u8>, Vec<u8>) {
    let Answer::Returned { value, errno, filled, text } = ask(Question::Call(call)) else {
        go_home("gets no answer from the host")
    };
    if errno != 0 {
        set_errno(errno);
    }
    (value, filled.into_vec(), text.into_vec())
}

/// # Safety
/// `target` must be writable.
pub unsafe fn fill<T>(target: *mut T, bytes: &[u8]) {
    // SAFETY: by the contract above.
    unsafe { target.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len().min(size_of::<T>())) };
}

pub extern "C" fn getpid() -> c_int {
    call(HostCall::ProcessId).0 as c_int
}

pub extern "C" fn getuid() -> u32 {
    call(HostCall::UserId).0 as u32
}

/// The worker's CPU time when the entry began.
static MICROSECONDS_BEFORE: AtomicI64 = AtomicI64::new(0);

pub fn begin_entry() {
    MICROSECONDS_BEFORE.fetch_add(own_microseconds(), Relaxed);
}

/// The host is idle while tasks run, so they add this to its CPU time.
fn own_microseconds() -> i64 {
    let used = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    used.tv_sec * 1_000_000 + used.tv_nsec / 1000 - MICROSECONDS_BEFORE.load(Relaxed)
}

pub extern "C" fn clock() -> c_long {
    call(HostCall::Clock).0 + own_microseconds()
}

pub extern "C" fn sysconf(name: c_int) -> c_long {
    call(HostCall::Configuration(name)).0
}

pub extern "C" fn isatty(descriptor: c_int) -> c_int {
    if descriptor >= FIRST_TASK_DESCRIPTOR {
        set_errno(libc::ENOTTY);
        return 0;
    }
    call(HostCall::IsTerminal(descriptor)).0 as c_int
}

pub unsafe extern "C" fn gethostname(name: *mut c_char, room: usize) -> c_int {
    let (_, _, text) = call(HostCall::HostName);
    // SAFETY: the program's own buffer.
    unsafe { name.copy_from(text.as_ptr().cast(), text.len().min(room)) };
    if text.len() > room {
        set_errno(libc::ENAMETOOLONG);
    }
    -c_int::from(text.len() > room)
}

pub unsafe extern "C" fn getrusage(who: c_int, usage: *mut libc::rusage) -> c_int {
    if who == libc::RUSAGE_THREAD {
        go_home("asks what its thread has used");
    }
    let (result, filled, _) = call(HostCall::Usage(who));
    // SAFETY: the program's own structure.
    let time = unsafe {
        fill(usage, &filled);
        &mut (*usage).ru_utime
    };
    let microseconds = time.tv_usec + if who == libc::RUSAGE_SELF { own_microseconds() } else { 0 };
    (time.tv_sec, time.tv_usec) = (time.tv_sec + microseconds / 1_000_000, microseconds % 1_000_000);
    result as c_int
}

/// # Safety
/// `time` must be writable.
unsafe fn break_down(question: HostCall, time: *mut tm) -> i64 {
    let (result, filled, zone) = call(question);
    // SAFETY: by the contract above. The zone's name is read only where the host's memory is.
    unsafe {
        fill(time, &filled);
        let name = (*time).tm_zone;
        let is_here = HOST_MEMORY.get().is_some_and(|host| host.is_host_address(name as u64));
        // The host's library may have allocated it only now.
        if !is_here || std::slice::from_raw_parts(name.cast::<u8>(), zone.len()) != zone {
            go_home("needs a time zone that is not loaded yet");
        }
    }
    result
}

pub unsafe extern "C" fn localtime_r(seconds: *const time_t, time: *mut tm) -> *mut tm {
    // SAFETY: the program's own arguments. A failure leaves no zone, and so sends the task home.
    unsafe { break_down(HostCall::LocalTime(*seconds), time) };
    time
}

pub unsafe extern "C" fn gmtime_r(seconds: *const time_t, time: *mut tm) -> *mut tm {
    // SAFETY: as above.
    unsafe { break_down(HostCall::UniversalTime(*seconds), time) };
    time
}

pub unsafe extern "C" fn mktime(time: *mut tm) -> time_t {
    // SAFETY: the program's own argument.
    unsafe {
        let given = std::slice::from_raw_parts(time.cast::<u8>(), size_of::<tm>()).to_vec();
        break_down(HostCall::MakeTime(given.into()), time)
    }
}

/// The C library would read the node's own time zone for these conversions.
pub unsafe extern "C" fn strftime(
    text: *mut c_char,
    room: usize,
    format: *const c_char,
    time: *const tm,
) -> usize {
    // SAFETY: the program's own arguments.
    unsafe {
        let conversions = CStr::from_ptr(format).to_bytes().split(|&letter| letter == b'%').skip(1);
        let mut letters =
            conversions.filter_map(|rest| rest.iter().find(|letter| !b"_-0^#EO123456789".contains(letter)));
        if letters.any(|&letter| letter == b's' || letter == b'Z' && (*time).tm_zone.is_null()) {
            go_home("formats a time by the host's time zone");
        }
        libc::strftime(text, room, format, time)
    }
}
