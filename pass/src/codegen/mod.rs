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

use crate::llvm::{Child, Module, Vectors, start_child};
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

/// The variants are compiled at the same time, each in a child process.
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
    let start_x86 = |module: &Module, variant: Variant, role: &str| {
        start_child(|| Ok(x86_64::compile(module, variant, &needs, &settings, role)?.0))
    };
    let (mut mappers, mut live_mappers) = (Vec::new(), Vec::new());
    for variant in
        Variant::ALL.into_iter().filter(|&variant| wanted.contains(&variant) || for_host == Some(variant))
    {
        match variant {
            Variant::Aarch64 => mappers.push((variant, aarch64::start(&extracted.mapper, &settings))),
            Variant::Nvptx64 => {}
            _ if variant < least => {
                mappers.push((variant, Err(format!("its intrinsics or assembly need {}", least.name()))))
            }
            _ => {
                mappers.push((variant, start_x86(&extracted.mapper, variant, "mapper")));
                live_mappers.extend(
                    extracted.live_mapper.iter().map(|live| (variant, start_x86(live, variant, "live"))),
                );
            }
        }
    }
    let for_gpu = wanted
        .contains(&Variant::Nvptx64)
        .then(|| (Variant::Nvptx64, nvptx::compile(extracted, &settings, &mut variants)));
    let finish = |(variant, child): (Variant, Result<Child, String>)| {
        (variant, child.and_then(Child::finish).map(Object))
    };
    let [mappers, live_mappers] =
        [mappers, live_mappers].map(|started| Vec::from_iter(started.into_iter().map(finish)));
    for (variant, built) in live_mappers {
        variants.live_mappers.push((variant, built?));
    }
    for (variant, built) in mappers.into_iter().chain(for_gpu) {
        match built {
            Ok(object) => variants.mappers.push((variant, object)),
            Err(fault) if variant.is_x86() && variant >= least => return Err(fault),
            Err(why) => variants.remarks.push(format!("no {} variant: {why}", variant.name())),
        }
    }
    Ok(variants)
}
