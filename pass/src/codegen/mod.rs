//! Compiles the mapper for each kind of node that can run it, and the reducer for the host.

mod aarch64;
mod accumulators;
pub mod bundle;
mod conversions;
mod extrema;
mod libdevice;
mod nvptx;
mod recurrences;
mod shifts;
mod vector_losses;
mod vector_registers;
mod x86_64;

use omr_abi::bundle::Object;
use omr_abi::kernel::Kernel;
use omr_abi::variant::Variant;
use omr_support::message::Reason;

use crate::llvm::{Module, Vectors};
use crate::options::Options;
use crate::transform::extract::{Extracted, kernel};

#[derive(Default)]
pub struct Variants {
    pub mappers: Vec<(Variant, Object)>,
    pub live_mappers: Vec<(Variant, Object)>,
    pub reducer: Object,
    pub kernel: Option<Kernel>,
    /// What a node needs beyond its variant.
    pub features: Vec<String>,
    /// Why a variant that was asked for is missing.
    pub remarks: Vec<String>,
    /// The same, where the user's installation is the cause.
    pub warning: Option<Reason>,
}

/// What every variant of one region is built with.
struct Settings<'a> {
    level: u32,
    options: &'a Options,
    /// Starts the names of dumped files.
    stem: &'a str,
}

impl Settings<'_> {
    /// Functions from -O0 carry `optnone`, and stay as they are.
    fn finish(
        &self,
        module: &Module,
        cpu: &str,
        vector_math_bits: u32,
        name: &str,
    ) -> Result<Vec<u8>, String> {
        module.mend_lines();
        let has_avx2 = [Variant::X86_64V3, Variant::X86_64V4].map(Variant::name).contains(&cpu);
        let spare = has_avx2.then(|| module.copy());
        module.optimise(self.level, cpu, vector_math_bits, Vectors::All)?;
        let module = match (&spare, vector_losses::fewer_vectors(module)) {
            (Some(spare), Some(vectors)) => {
                spare.optimise(self.level, cpu, vector_math_bits, vectors)?;
                spare
            }
            (Some(spare), None)
                if cpu == Variant::X86_64V4.name() && vector_losses::prefers_half_width(module) =>
            {
                for function in spare.defined_functions() {
                    function.set_attribute("prefer-vector-width", "256");
                }
                spare.optimise(self.level, cpu, vector_math_bits.min(256), Vectors::All)?;
                spare
            }
            _ => module,
        };
        if has_avx2 {
            accumulators::unfuse(module);
            vector_registers::use_for_maxima(module);
            module.run_passes("function(dce)", cpu)?;
            recurrences::shorten(module, &["v4i32"]);
            // LLVM orders "generic" code for a CPU from before AVX2.
            module
                .defined_functions()
                .into_iter()
                .for_each(|function| function.set_attribute("tune-cpu", "skylake"));
        }
        if cpu != kernel::CPU {
            recurrences::shorten(module, &["i32", "i64"]);
        }
        self.options.dump(&format!("{}.{name}", self.stem), module)?;
        module.emit(cpu)
    }
}

pub fn build(extracted: &Extracted, level: u32, options: &Options, stem: &str) -> Result<Variants, String> {
    let (settings, needs) = (Settings { level, options, stem }, x86_64::Needs::of(extracted));
    for mapper in extracted.live_mapper.iter().chain([&extracted.mapper]) {
        extrema::order(mapper);
        conversions::wrap(mapper);
        shifts::wrap_counts(mapper);
    }
    let mut variants = Variants {
        reducer: x86_64::compile(&extracted.reducer, Variant::X86_64, &needs, &settings, "reducer")?,
        features: needs.of_nodes(),
        ..Variants::default()
    };
    let (least, wanted) = (needs.least_variant(), &options.variants);
    // The host itself runs one, to plan each entry.
    let for_host =
        Some(least).filter(|_| !wanted.iter().any(|&variant| variant.is_x86() && variant >= least));
    for variant in
        Variant::ALL.into_iter().filter(|&variant| wanted.contains(&variant) || for_host == Some(variant))
    {
        let built = match variant {
            Variant::Aarch64 => aarch64::compile(&extracted.mapper, &settings),
            Variant::Nvptx64 => nvptx::compile(extracted, &settings, &mut variants),
            _ if variant < least => Err(format!("its intrinsics or assembly need {}", least.name())),
            _ => Ok(x86_64::compile(&extracted.mapper, variant, &needs, &settings, "mapper")?),
        };
        if let Some(live) = extracted.live_mapper.as_ref().filter(|_| variant.is_x86() && built.is_ok()) {
            variants.live_mappers.push((variant, x86_64::compile(live, variant, &needs, &settings, "live")?));
        }
        match built {
            Ok(object) => variants.mappers.push((variant, object)),
            Err(why) => variants.remarks.push(format!("no {} variant: {why}", variant.name())),
        }
    }
    Ok(variants)
}
