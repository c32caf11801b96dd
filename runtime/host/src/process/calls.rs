//! Makes the calls of the C library whose results a worker must take from the host.

use std::ffi::CStr;
use std::mem::zeroed;

use omr_protocol::questions::{Answer, HostCall};
use omr_task::{errno, set_errno};

unsafe extern "C" {
    fn clock() -> libc::clock_t;
}

/// `T` is one of the C library's structures.
pub fn bytes_of<T, B: From<Vec<u8>>>(value: &T) -> B {
    // SAFETY: the value's own bytes, which the library has filled or were zero.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(value).cast::<u8>(), size_of::<T>()) }
        .to_vec()
        .into()
}

fn returned(value: i64, filled: Vec<u8>, text: &[u8]) -> Answer {
    Answer::Returned { value, errno: errno(), filled: filled.into(), text: text.to_vec().into() }
}

fn with_time(value: i64, time: &libc::tm) -> Answer {
    // SAFETY: the library has left the name of a zone there, or nothing.
    let zone = if time.tm_zone.is_null() { c"" } else { unsafe { CStr::from_ptr(time.tm_zone) } };
    returned(value, bytes_of(time), zone.to_bytes_with_nul())
}

pub fn answer(call: &HostCall) -> Answer {
    let plain = |value: i64| returned(value, Vec::new(), &[]);
    set_errno(0);
    // SAFETY: each function is given a structure of its own type, for which zeros are valid.
    unsafe {
        let (mut time, mut usage): (libc::tm, libc::rusage) = zeroed();
        match *call {
            HostCall::ProcessId => plain(libc::getpid().into()),
            HostCall::UserId => plain(libc::getuid().into()),
            HostCall::Clock => plain(clock()),
            HostCall::IsTerminal(descriptor) => plain(libc::isatty(descriptor).into()),
            HostCall::Configuration(name) => plain(libc::sysconf(name)),
            HostCall::HostName => {
                returned(0, Vec::new(), rustix::system::uname().nodename().to_bytes_with_nul())
            }
            HostCall::Usage(who) => returned(libc::getrusage(who, &mut usage).into(), bytes_of(&usage), &[]),
            HostCall::LocalTime(seconds) => {
                with_time(libc::localtime_r(&seconds, &mut time).is_null().into(), &time)
            }
            HostCall::UniversalTime(seconds) => {
                with_time(libc::gmtime_r(&seconds, &mut time).is_null().into(), &time)
            }
            HostCall::MakeTime(ref given) => {
                (&raw mut time).cast::<u8>().copy_from(given.as_ptr(), given.len().min(size_of_val(&time)));
                time.tm_zone = std::ptr::null();
                with_time(libc::mktime(&mut time), &time)
            }
        }
    }
}

/// Has the C library load the time zone now, so that its names are in the memory that workers will see.
pub fn load_time_zone() {
    drop(answer(&HostCall::LocalTime(0)));
}
