//! The buffer of a C++ stream, handled through what libstdc++ exports.

use std::ffi::{CStr, c_char};

use super::libraries::node_function;

// In the words of a vtable, from its start.
const TYPE_INFO: usize = 1;
pub const FIRST_FUNCTION: usize = 2;
/// The size of a `std::streambuf`.
const BUFFER_BASE_BYTES: usize = 64;

/// The address of a `std::streambuf`.
#[derive(Clone, Copy, PartialEq)]
pub struct Buffer(pub(crate) usize);

impl Buffer {
    /// Its class's mangled name, unless that was built without RTTI.
    pub fn class(self) -> Option<&'static str> {
        // SAFETY: the object starts with its vtable's address. A `type_info` has its name after its own vtable's.
        unsafe {
            let functions = *(self.0 as *const *const usize);
            let class = functions.sub(FIRST_FUNCTION - TYPE_INFO).read() as *const [*const c_char; 2];
            CStr::from_ptr(class.as_ref()?[1]).to_str().ok()
        }
    }

    /// The `FILE` to which it passes each character, as the buffer of `std::cout` usually does.
    pub fn file(self) -> Option<u64> {
        // SAFETY: the first field of that class.
        self.class()?
            .starts_with("N9__gnu_cxx18stdio_sync_filebufIc")
            .then(|| unsafe { *((self.0 + BUFFER_BASE_BYTES) as *const u64) })
    }

    /// No text stands for a flush.
    pub fn write(self, text: Option<&[u8]>) {
        let member = if text.is_some() { "5sputnEPKcl" } else { "7pubsyncEv" };
        if let Some(function) = node_function(&format!("_ZNSt15basic_streambufIcSt11char_traitsIcEE{member}"))
        {
            let text = text.unwrap_or_default();
            // SAFETY: `sputn(const char *, long)`, or `pubsync()`, which ignores the further arguments.
            unsafe {
                std::mem::transmute::<usize, unsafe extern "C" fn(usize, *const u8, usize)>(function)(
                    self.0,
                    text.as_ptr(),
                    text.len(),
                )
            };
        }
    }
}
