//! Why work leaves the GPU.

#[derive(Debug, Clone, PartialEq)]
pub enum Trouble {
    NoDriver,
    /// This variant and the next carry the driver's error code.
    NoDevice(u32),
    Driver(u32),
    OutOfMemory,
    /// This variant and the next two carry the name of the variable concerned.
    Outside(String),
    CoversScalar(String),
    Differs(String),
    GaveUp,
}

impl Trouble {
    /// After a failed launch, the driver fails every later call.
    pub fn spoils_device(&self) -> bool {
        matches!(self, Self::Driver(_))
    }
}

impl std::fmt::Display for Trouble {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NoDriver => write!(f, "a node has no NVIDIA driver; install one there if it has a GPU"),
            Self::NoDevice(code) => write!(
                f,
                "a node's driver finds no GPU (CUDA error {code}); check `nvidia-smi` and CUDA_VISIBLE_DEVICES there"
            ),
            Self::Driver(code) => write!(
                f,
                "a node's driver failed with CUDA error {code}; check `nvidia-smi` there, and that the GPU has compute capability 7.0"
            ),
            Self::OutOfMemory => write!(
                f,
                "what one iteration may touch does not fit a node's GPU; name smaller sections in the clauses, or free the GPU"
            ),
            Self::Outside(name) => write!(
                f,
                "an iteration touches `{name}` outside the part that was copied to the GPU; name all that the loop touches in `input` or `output`"
            ),
            Self::CoversScalar(name) => write!(
                f,
                "what the loop may write of `{name}` covers a variable that it reads; make that variable `firstprivate`"
            ),
            Self::Differs(name) => write!(
                f,
                "in a sample, `{name}` differs between a node's GPU and its CPU; look for an iteration that depends on another, or check that GPU"
            ),
            Self::GaveUp => {
                write!(f, "an iteration throws or ends the program, which a GPU cannot; check its input")
            }
        }
    }
}
