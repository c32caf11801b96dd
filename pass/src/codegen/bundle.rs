//! Puts a region's compiled code into the program, with the addresses that it needs.

use std::collections::BTreeMap;

use object::{Object as _, ObjectSymbol};
use omr_abi::bundle::{Bundle, Code, Content, Object, Place, Symbol, SymbolKind, ThreadLocal, Variable};
use omr_abi::symbols;
use omr_abi::variant::Variant;

use super::Variants;
use crate::llvm::{Linkage, Module, Value};
use crate::transform::extract::Extracted;
use crate::transform::thread_locals;

/// Each marker, with the library functions that it matters to. Strings, streams and exceptions allocate inside the library.
const MARKERS: [(&str, &str); 2] = [
    (
        symbols::REPLACES_NEW,
        "_Zn?m* _Zd?Pv* _ZNSt7__cxx11* _ZNKSt7__cxx11* _ZStplI* _ZStrsI* _ZSt7getline* _ZNSt11logic_errorC* \
         _ZNSt13runtime_errorC* _ZNSt12domain_errorC* _ZNSt12length_errorC* _ZNSt12out_of_rangeC* _ZNSt11range_errorC* \
         _ZNSt14overflow_errorC* _ZNSt15underflow_errorC* _ZNSt16invalid_argumentC*",
    ),
    (symbols::USES_SIGNGAM, "lgamma lgammaf lgammal"),
];

/// Keeps only the symbols that are still needed after optimisation.
pub fn assemble(extracted: Extracted, variants: Variants) -> Result<Code, String> {
    let mut symbols: BTreeMap<String, SymbolKind> = BTreeMap::new();
    let prefix = symbols::host_address("");
    let for_cpus = variants
        .mappers
        .iter()
        .chain(&variants.live_mappers)
        .filter(|(variant, _)| *variant != Variant::Nvptx64);
    // A kernel reads a constant table that the CPU's code may have folded away.
    let in_kernel = |name: &String| variants.kernel.iter().any(|kernel| kernel.mentions(name));
    symbols.extend(extracted.outside.clone().into_iter().filter(|(name, _)| in_kernel(name)));
    for Object(bytes) in for_cpus.map(|(_, object)| object).chain([&variants.reducer]) {
        let file = object::read::elf::ElfFile64::<object::Endianness>::parse(bytes.as_slice())
            .map_err(|error| error.to_string())?;
        for name in file.symbols().filter(ObjectSymbol::is_undefined).filter_map(|symbol| symbol.name().ok())
        {
            let name = name.strip_prefix(&prefix).unwrap_or(name);
            symbols.extend(
                extracted.outside.get_key_value(name).map(|(name, kind)| (name.clone(), kind.clone())),
            );
        }
    }
    let mut symbols: BTreeMap<String, Symbol> =
        symbols.into_iter().map(|(name, kind)| (name.clone(), Symbol::new(&name, kind))).collect();
    // Last, since a library function that is only passed on looks like any other address in the objects.
    symbols.extend(extracted.required.into_iter().map(|symbol| (symbol.name.clone(), symbol)));
    for (marker, concerned) in MARKERS {
        if symbols.keys().any(|name| omr_libcalls::is_listed(concerned, name)) {
            let kind = SymbolKind::Data(Variable { name: String::new(), bytes: 0 });
            symbols.insert(marker.into(), Symbol::new(marker, kind));
        }
    }
    Ok(Code {
        traits: extracted.traits,
        symbols: symbols.into_values().collect(),
        features: variants.features,
        mappers: variants.mappers,
        live_mappers: variants.live_mappers,
        reducer: variants.reducer,
        kernel: variants.kernel,
    })
}

/// Adds the runtime's `Compiled`: the bundle, its size and its address table.
pub fn embed(module: &Module, bundle: Bundle) -> Value {
    let content = &bundle.content;
    for ThreadLocal { name, .. } in
        if let Content::Code(code) = content { &code.traits.thread_locals[..] } else { &[] }
    {
        if let (Some(variable), None) = (module.global(name), module.global(&symbols::thread_local(name))) {
            thread_locals::add_finder(module, variable, name).set_linkage(Linkage::LLVMInternalLinkage);
        }
    }
    // At the link step, symbols are declared here by name.
    let address = |symbol: &Symbol| {
        module
            .global(&symbol.name)
            .unwrap_or_else(|| module.declare_symbol(&symbol.name, Linkage::LLVMExternalWeakLinkage))
    };
    let addresses: Vec<Value> = if let Content::Code(code) = content {
        code.symbols.iter().map(address).collect()
    } else {
        Vec::new()
    };
    let table = module.add_constant("omr.addresses", module.pointer().constant_array(&addresses));
    let bytes = bundle.encode();
    let bundle = module.add_bytes("omr.bundle", &bytes);
    bundle.set_section(symbols::BUNDLE_SECTION);
    bundle.set_alignment(1);
    module.add_constant(
        "omr.compiled",
        module.constant_structure(&[bundle, module.integer(64).constant(bytes.len() as u64), table]),
    )
}

/// The symbol under which the link step supplies a region's `Compiled`.
pub fn linked_name(place: &Place) -> String {
    format!("omr.linked.{}", place.id)
}

/// Adds the runtime's `Descriptor`.
pub fn describe(module: &Module, bundle: Bundle) -> Value {
    let mut linked = module.pointer().zero();
    if bundle.content == Content::AwaitingLink {
        linked = module.declare_symbol(&linked_name(&bundle.place), Linkage::LLVMExternalWeakLinkage);
        linked.hide();
    }
    let fields = [module.pointer().zero(), embed(module, bundle), linked];
    let descriptor = module.add_constant("omr.region", module.constant_structure(&fields));
    descriptor.set_constant(false);
    descriptor
}
