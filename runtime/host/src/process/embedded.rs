//! The executables that the program carries.

use omr_engines::Spawner;
use omr_support::executables::{Compressed, Executables};

unsafe extern "C" {
    /// Starts a series of files, each after its length. `executables.S` has their order.
    static __omr_executables: u8;
}

pub fn spawner() -> Spawner {
    let mut position = &raw const __omr_executables;
    // SAFETY: it is called once for each file of the series, which is constant data.
    let mut next = || unsafe {
        let length = position.cast::<usize>().read_unaligned();
        let start = position.add(size_of::<usize>());
        position = start.add(length);
        Compressed::new(crate::slice(start, length))
    };
    let executables = Executables { workers: [next(), next()], store_helpers: [next(), next()], hub: next() };
    Spawner { executables, is_in_program: true }
}
