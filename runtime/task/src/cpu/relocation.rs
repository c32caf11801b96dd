//! One relocation of a module that is being loaded.

pub(crate) struct Fixup<'a> {
    /// Starts with the bytes to change.
    pub place: &'a mut [u8],
    pub symbol: usize,
    /// The address of the symbol's slot, which holds its address and then a jump to it.
    pub slot: usize,
    pub addend: i64,
}

impl Fixup<'_> {
    pub fn jump(&self) -> usize {
        self.slot + 8
    }

    pub fn absolute(&self, target: usize) -> i64 {
        (target as i64).wrapping_add(self.addend)
    }

    pub fn relative(&self, target: usize) -> i64 {
        self.absolute(target) - self.place.as_ptr() as i64
    }

    pub fn write<const BYTES: usize>(&mut self, value: [u8; BYTES]) -> Option<()> {
        self.place.first_chunk_mut().map(|place| *place = value)
    }
}
