//! Optimises a module for a processor, and generates its code.

use inkwell::OptimizationLevel;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{CodeModel, InitializationConfig, RelocMode, Target, TargetMachine, TargetTriple};

use super::module::{contents, last_error};
use super::{Module, Opcode, Value, shim};

/// On each function of a file that is compiled with `-fveclib`. `shim.cpp` sets it.
pub const VECTOR_MATH: &str = "omr-vector-math";

/// What the optimiser may put in vectors.
#[derive(Clone, Copy, PartialEq)]
pub enum Vectors {
    All,
    /// Iterations of a loop, and no neighbouring statements.
    Loops,
    None,
}

impl Module {
    fn machine(&self, cpu: &str) -> Result<TargetMachine, String> {
        let initialise = match self.triple().split('-').next() {
            Some("aarch64") => Target::initialize_aarch64,
            Some("nvptx64") => Target::initialize_nvptx,
            _ => Target::initialize_x86,
        };
        initialise(&InitializationConfig::default());
        let triple = self.inner.get_triple();
        let target = Target::from_triple(&triple).map_err(|error| error.to_string())?;
        let machine = target.create_target_machine(
            &triple,
            cpu,
            "",
            OptimizationLevel::Aggressive,
            RelocMode::PIC,
            CodeModel::Small,
        );
        machine.ok_or_else(|| format!("LLVM has no target for {cpu}"))
    }

    /// The targets here lay out data as x86-64 does.
    pub fn retarget(&self, triple: &str, cpu: &str, features: &str) -> Result<(), String> {
        self.inner.set_triple(&TargetTriple::create(triple));
        self.inner.set_data_layout(&self.machine(cpu)?.get_target_data().get_data_layout());
        for function in self.functions().into_iter().filter(|function| !function.is_intrinsic()) {
            ["tune-cpu", "probe-stack", "prefer-vector-width"]
                .into_iter()
                .for_each(|key| function.remove_attribute(key));
            function.set_attribute("target-cpu", cpu);
            function.set_attribute("target-features", features);
        }
        Ok(())
    }

    /// Takes a pipeline as `opt -passes` does.
    pub fn run_passes(&self, passes: &str, cpu: &str) -> Result<(), String> {
        self.inner
            .run_passes(passes, &self.machine(cpu)?, PassBuilderOptions::create())
            .map_err(|error| error.to_string())?;
        last_error()
    }

    /// As -O3 for level 3, and else as -O2. Loops may call glibc's vector math, up to a width.
    pub fn optimise(
        &self,
        level: u32,
        cpu: &str,
        vector_math_bits: u32,
        vectors: Vectors,
    ) -> Result<(), String> {
        let machine = self.machine(cpu)?;
        let (loops, scalars) = (vectors != Vectors::None, vectors == Vectors::All);
        ffi!(shim::omr_optimise(machine.as_mut_ptr(), self.raw(), level, vector_math_bits, loops, scalars));
        last_error()
    }

    /// An object file, or PTX.
    pub fn emit(&self, cpu: &str) -> Result<Vec<u8>, String> {
        let machine = self.machine(cpu)?;
        let object = ffi!(shim::omr_emit(machine.as_mut_ptr(), self.raw()));
        if object.is_null() {
            return Err(format!("LLVM cannot write code for {cpu}"));
        }
        last_error().map(|()| contents(&ffi!(MemoryBuffer::new(object))))
    }
}

impl Value {
    /// What an instruction uses that only x86-64 has.
    pub fn host_bound_feature(self) -> Option<&'static str> {
        if self.target().is_some_and(Self::is_inline_assembly) {
            Some("inline assembly")
        } else if self.callee_name().starts_with("llvm.x86.") {
            Some("x86 intrinsics")
        } else if !self.is(Opcode::LLVMAlloca)
            && self.operands().iter().chain([&self]).any(|value| value.ty().has_unusual_real())
        {
            Some("`long double`, or another floating-point type besides `float` and `double`")
        } else {
            None
        }
    }
}
