//! Finds the strings that a `vprintf` will read, by walking a copy of its `va_list`.

use std::ffi::{CStr, c_char};

use omr_libcalls::printf;
use omr_libcalls::printf::{Argument, Precision};

/// The `va_list` of the System V ABI for x86-64. No other CPU runs code that formats text.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ArgumentList {
    integer_offset: u32,
    real_offset: u32,
    stack: *const u8,
    registers: *const u8,
}

/// Where each kind of register ends in the area that saves them.
const INTEGERS_END: u32 = 6 * 8;
const REALS_END: u32 = INTEGERS_END + 8 * 16;

impl ArgumentList {
    fn skip_on_stack(&mut self, bytes: usize) -> *const u8 {
        let at = self.stack.map_addr(|address| address.next_multiple_of(bytes));
        self.stack = at.wrapping_add(bytes);
        at
    }

    unsafe fn next_word(&mut self) -> usize {
        let at = if self.integer_offset < INTEGERS_END {
            self.integer_offset += 8;
            self.registers.wrapping_add(self.integer_offset as usize - 8)
        } else {
            self.skip_on_stack(8)
        };
        // SAFETY: the caller knows that an argument is left.
        unsafe { *at.cast() }
    }

    /// Returns each string argument, with the most bytes that are read of it. Returns `None` if the format may access
    /// other memory too.
    ///
    /// # Safety
    /// The list must fit the format.
    pub unsafe fn texts(mut self, format: &CStr) -> Option<Vec<(*const c_char, usize)>> {
        let (mut texts, mut previous) = (Vec::new(), 0);
        for argument in printf::arguments(format.to_bytes())? {
            match argument {
                // SAFETY: the format names it.
                Argument::Word => previous = unsafe { self.next_word() },
                Argument::Double if self.real_offset < REALS_END => self.real_offset += 16,
                Argument::Double => _ = self.skip_on_stack(8),
                Argument::LongDouble => _ = self.skip_on_stack(16),
                Argument::Text(precision) => {
                    let most = match precision {
                        Precision::Unlimited => usize::MAX,
                        Precision::Fixed(bytes) => bytes as usize,
                        // A negative precision means no limit.
                        Precision::Previous => usize::try_from(previous as i32).unwrap_or(usize::MAX),
                    };
                    // SAFETY: as above.
                    texts.push((unsafe { self.next_word() } as *const c_char, most));
                }
                Argument::WideText | Argument::Count => return None,
            }
        }
        Some(texts)
    }
}
