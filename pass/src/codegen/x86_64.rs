//! The variants for x86-64, and the CPU features that a region's intrinsics and assembly demand.

use std::collections::BTreeSet;

use omr_abi::bundle::Object;
use omr_abi::variant::Variant;
use omr_libcalls::{Call, is_listed};

use super::Settings;
use crate::analysis::external::External;
use crate::llvm::{Kind, Module, VECTOR_MATH, Value};
use crate::transform::extract::Extracted;

/// The widest vector that every x86-64 passes in a register.
const BASELINE_VECTOR_BYTES: u64 = 16;
/// As in `shim.cpp`. Every glibc since 2.22 has these.
const VECTORISED: [&str; 5] = ["sin", "cos", "exp", "log", "pow"];
/// Features that every node has, or whose instructions LLVM never picks by itself.
const UNCHECKED: &str = "64bit cmov cx8 fxsr mmx sse sse2 x87 sahf prfchw evex512 amx-* cldemote clflushopt clwb clzero \
    cmpccxadd enqcmd fsgsbase hreset invpcid kl lwp movdir* mwaitx pconfig pku prefetchi ptwrite raoint rdpid rdpru \
    serialize sgx shstk tsxldtrk uintr usermsr waitpkg wbnoinvd widekl retpoline* harden-* lvi-* seses";
/// By the word after `llvm.x86.`. Any other intrinsic needs all the features that its function was compiled with.
const FAMILIES: [(&str, &str); 9] = [
    ("sse", ""),
    ("sse2", ""),
    ("sse3", "sse3"),
    ("ssse3", "ssse3"),
    ("sse41", "sse4.1"),
    ("sse42", "sse4.2 crc32"),
    ("avx", "avx"),
    ("avx2", "avx2"),
    ("bmi", "bmi bmi2"),
];
/// Assembly needs no compiler flag, so its words are read too. An older CPU runs `lzcnt` and `tzcnt` as other instructions.
const WORDS: [(&str, &str); 10] = [
    ("lzcnt", "lzcnt*"),
    ("bmi", "tzcnt* andn andn? bextr* bls*"),
    ("bmi2", "bzhi* mulx* pdep* pext pext? rorx* sarx* shlx* shrx*"),
    ("adx", "adcx* adox*"),
    ("popcnt", "popcnt*"),
    ("sse4.2", "crc32* pblend* pcmp* pextr* pinsr* pmax* pmin* pmul* pshufb round*"),
    ("aes", "aes*"),
    ("pclmul", "pclmul*"),
    ("avx2", "v* ymm*"),
    ("avx512f", "zmm*"),
];

/// By LLVM's names.
pub struct Needs(BTreeSet<String>);

impl Needs {
    pub fn of(extracted: &Extracted) -> Self {
        let of_module = |module: &Module| -> Vec<String> {
            let calls = module
                .defined_functions()
                .into_iter()
                .flat_map(Value::instructions)
                .filter(|call| call.is_call());
            calls.flat_map(|call| features_of(module, call)).collect()
        };
        Self([&extracted.mapper, &extracted.reducer].into_iter().flat_map(of_module).collect())
    }

    pub fn least_variant(&self) -> Variant {
        let is_needed = |variant: &Variant| {
            variant.added_features().first().is_some_and(|&vectors| self.0.contains(vectors))
        };
        Variant::ALL.into_iter().rfind(is_needed).unwrap_or(Variant::X86_64)
    }

    pub fn of_nodes(&self) -> Vec<String> {
        self.0.iter().filter(|feature| !is_listed(UNCHECKED, feature)).cloned().collect()
    }
}

fn features_of(module: &Module, call: Value) -> Vec<String> {
    let own = || -> Vec<String> {
        let features = call.function().attribute("target-features").unwrap_or_default();
        features.split(',').filter_map(|feature| feature.strip_prefix('+')).map(String::from).collect()
    };
    let is_wide = |value: &Value| {
        matches!(value.ty().kind(), Kind::Array(..)) && value.ty().bytes(module) > BASELINE_VECTOR_BYTES
    };
    if let Some(name) = call.callee_name().strip_prefix("llvm.x86.") {
        // AVX gave the old comparisons more predicates.
        let family = FAMILIES
            .iter()
            .find(|(family, _)| name.split('.').next() == Some(family) && !name.contains(".cmp."));
        family.map_or_else(own, |(_, features)| features.split_ascii_whitespace().map(String::from).collect())
    } else if let Some(assembly) = call.target().filter(|target| target.is_inline_assembly()) {
        let words = assembly.assembly_words();
        let named = WORDS.iter().filter(|(_, patterns)| words.iter().any(|word| is_listed(patterns, word)));
        let is_barrier = words.is_empty() && !call.arguments().iter().chain([&call]).any(is_wide);
        if is_barrier {
            Vec::new()
        } else {
            named.map(|(feature, _)| (*feature).into()).chain(own()).collect()
        }
    } else if External::called_by(call) == Some(External::Foreign)
        && call.arguments().iter().chain([&call]).any(is_wide)
    {
        own()
    } else {
        Vec::new()
    }
}

/// glibc's vector functions round otherwise than its scalar ones, so every call of math must allow that.
fn allows_vector_math(module: &Module) -> bool {
    let is_math = |call: Value| {
        let name = call.callee_name();
        let stem = name.strip_prefix("llvm.").and_then(|rest| rest.split('.').next());
        call.is_call() && omr_libcalls::classify(stem.unwrap_or(&name)) == Some(Call::Math)
    };
    let allows =
        |call: &Value| call.function().attribute(VECTOR_MATH).is_some() || call.allows_approximation();
    let calls: Vec<Value> = module
        .defined_functions()
        .into_iter()
        .flat_map(Value::instructions)
        .filter(|&call| is_math(call))
        .collect();
    !calls.is_empty() && calls.iter().all(allows)
}

pub(super) fn compile(
    module: &Module,
    variant: Variant,
    needs: &Needs,
    settings: &Settings<'_>,
    role: &str,
) -> Result<Object, String> {
    let module = module.copy();
    let features: Vec<String> = needs.0.iter().map(|feature| format!("+{feature}")).collect();
    for function in module.defined_functions() {
        function.set_attribute("target-cpu", variant.name());
        function.set_attribute("tune-cpu", "generic");
        function.set_attribute("target-features", &features.join(","));
        // LLVM keeps to 256 bits unless told.
        function.set_attribute("prefer-vector-width", "512");
    }
    let vector_math_bits = match variant {
        _ if !allows_vector_math(&module) => 0,
        Variant::X86_64V4 => 512,
        Variant::X86_64V3 => 256,
        _ => 128,
    };
    // The vector functions set no `errno`, and a loop is only vectorised if its calls write nothing.
    let math = VECTORISED
        .into_iter()
        .flat_map(|name| [name.to_owned(), format!("{name}f")])
        .filter_map(|name| module.function(&name));
    math.filter(|function| vector_math_bits > 0 && function.is_declaration())
        .for_each(|function| function.add_flag("memory"));
    settings
        .finish(&module, variant.name(), vector_math_bits, &format!("{role}.{}", variant.name()))
        .map(Object)
}
