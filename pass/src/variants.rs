//! Compiles the mapper for each kind of CPU, and the reducer for any.

use std::collections::BTreeSet;

use omr_format::bundle::Object;
use omr_format::variant::{FEATURES, Variant};

use crate::extract::Extracted;
use crate::llvm::Module;
use crate::options::Options;

pub struct Variants {
    pub mappers: Vec<(Variant, Object)>,
    pub reducer: Object,
    /// What a node needs beyond its variant.
    pub features: Vec<String>,
}

/// `stem` starts the names of dumped files.
pub fn build(extracted: &Extracted, level: u32, options: &Options, stem: &str) -> Result<Variants, String> {
    let compile = |module: &Module, variant: Variant, name: String| {
        let module = module.copy();
        let features: Vec<String> = extracted.features.iter().map(|feature| format!("+{feature}")).collect();
        for function in module.defined_functions() {
            function.set_attribute("target-cpu", variant.name());
            function.set_attribute("tune-cpu", "generic");
            function.set_attribute("target-features", &features.join(","));
            // LLVM keeps to 256 bits unless told.
            function.set_attribute("prefer-vector-width", "512");
        }
        // Functions from -O0 carry `optnone`, and stay as they are.
        module.run_passes(if level == 3 { "default<O3>" } else { "default<O2>" }, variant.name())?;
        options.dump(&name, &module)?;
        module.emit_object(variant.name()).map(Object)
    };
    let mapper = |&variant: &Variant| {
        Ok((variant, compile(&extracted.mapper, variant, format!("{stem}.mapper.{}", variant.name()))?))
    };
    let checkable: BTreeSet<&str> = FEATURES.split_ascii_whitespace().collect();
    Ok(Variants {
        mappers: options.variants.iter().map(mapper).collect::<Result<_, String>>()?,
        reducer: compile(&extracted.reducer, Variant::X86_64, format!("{stem}.reducer.x86-64"))?,
        features: extracted
            .features
            .iter()
            .filter(|feature| checkable.contains(feature.as_str()))
            .cloned()
            .collect(),
    })
}
