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

    /// No text stands for a flush. Returns whether it succeeded.
    pub fn write(self, text: Option<&[u8]>) -> bool {
        let member = if text.is_some() { "5sputnEPKcl" } else { "7pubsyncEv" };
        node_function(&format!("_ZNSt15basic_streambufIcSt11char_traitsIcEE{member}")).is_some_and(
            |function| {
                // SAFETY: `long sputn(const char *, long)`, or `int pubsync()`.
                unsafe {
                    match text {
                        Some(text) => {
                            let put = std::mem::transmute::<
                                usize,
                                extern "C" fn(usize, *const u8, usize) -> usize,
                            >(function);
                            put(self.0, text.as_ptr(), text.len()) == text.len()
                        }
                        None => {
                            std::mem::transmute::<usize, extern "C" fn(usize) -> i32>(function)(self.0) == 0
                        }
                    }
                }
            },
        )
    }
}
