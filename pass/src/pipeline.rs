//! The order of the stages.
//!
//! Per file: the front end; then for each region its plan, extraction, the verifier and code generation; then the rewriting
//! of the file itself. A region that needs other files stops before its plan, and the link step takes it from there.

use omr_abi::bundle::{Bundle, Content, Place};
use omr_abi::finding::Finding;
use omr_abi::symbols::{LINK_REQUEST, is_host_triple};
use omr_abi::variant::Variant;
use omr_support::message::Number;

use crate::analysis::call_graph::Scope;
use crate::analysis::findings;
use crate::analysis::obstacles::{Sight, Verdict};
use crate::codegen::{self, bundle};
use crate::frontend::source::{self, Source};
use crate::frontend::{datasets, recognise};
use crate::link::{program, unit};
use crate::llvm::{Builder, Linkage, Module, Value};
use crate::options::Options;
use crate::transform::{extract, rewrite, variables};
use crate::{legality, region, verify};

/// On a module that the pass has seen, and that must not be given a second unit.
const DONE: &str = "omr.done";

pub fn at_start(module: &Module, level: u32, options: &Options) -> Result<bool, String> {
    if module.named_metadata(DONE).is_some() {
        return Ok(false);
    }
    if let Some(path) = module.named_metadata(LINK_REQUEST).and_then(|operands| operands.first()?.text()) {
        module.add_named_metadata(DONE, &[]);
        return link(module, &path, options).map(|()| true);
    }
    let has_marked_calls = options.marks_virtual_calls && module.mark_virtual_calls();
    let has_markers = variables::add_markers(module);
    let mut regions = recognise::recognise(module);
    let datasets = datasets::recognise(module)?;
    if regions.is_empty() && datasets.is_empty() {
        return Ok(has_marked_calls || has_markers);
    }
    if !is_host_triple(&module.triple()) {
        let reason =
            Number::UNPORTABLE_CODE.because(format!("OpenMR needs x86-64 Linux, not {}", module.triple()));
        if !datasets.is_empty() {
            return Err(format!("a dataset has no fallback, and {reason}"));
        }
        regions.iter().for_each(|tagged| {
            warn(tagged.fork.function(), &tagged.place, is_implied(module, &tagged.outlined()), &reason)
        });
        return Ok(true);
    }
    variables::mark_constants(module);
    variables::align_arrays(module);
    // The region's own code runs if it falls back.
    module.defined_functions().into_iter().for_each(Value::drop_implied_independence);
    module.add_named_metadata(DONE, &[]);
    let snapshot = unit::Snapshot::take(module, level, options);
    let copy = Module::parse(&snapshot.bitcode)?;
    source::strip(&copy);
    let source = Source::new(copy);
    let mut scope = Scope::new(
        &source,
        options.vouched.clone(),
        if options.has_link_step { Sight::BeforeLink } else { Sight::OneFile },
    );
    if options.has_link_step {
        snapshot.embed(module, true);
    }
    for (index, tagged) in regions.iter_mut().enumerate() {
        tagged.place.id = snapshot.region_id(index);
        let compiled =
            compile(&mut scope, &tagged.outlined(), &tagged.place, level, options, tagged.fork.function());
        if compiled.content == Content::AwaitingLink {
            unit::request_link(module, &tagged.place.id);
        }
        rewrite::rewrite(module, tagged, bundle::describe(module, compiled));
    }
    datasets.bind(module);
    Ok(true)
}

/// An untagged file's unit is taken late, so that its own code is optimised as if nothing else used it.
pub fn before_vectorising(module: &Module, options: &Options) -> bool {
    let is_wanted =
        options.has_link_step && module.named_metadata(DONE).is_none() && is_host_triple(&module.triple());
    if is_wanted {
        module.add_named_metadata(DONE, &[]);
        unit::Snapshot::take(module, 0, options).embed(module, false);
    }
    is_wanted
}

fn link(stub: &Module, path: &str, options: &Options) -> Result<(), String> {
    let program = program::read(path).map_err(|error| {
        Number::COMPILER_FAULT.because(format!("the link step failed: {error}")).to_string()
    })?;
    let mut scope =
        Scope::new(&program.source, [program.vouched, options.vouched.clone()].concat(), Sight::WholeProgram);
    // Diagnostics need a function to belong to.
    let speaker = stub.add_function("omr.link", stub.void().function(&[], false));
    Builder::in_new_block(stub, speaker).return_void();
    for region in program.regions {
        let options = Options {
            variants: region
                .variants
                .iter()
                .copied()
                .filter(|variant| !options.names_variants || options.variants.contains(variant))
                .collect(),
            ..options.clone()
        };
        let compiled = compile(&mut scope, &region.outlined, &region.place, region.level, &options, speaker);
        let compiled = bundle::embed(stub, compiled);
        compiled.set_name(&bundle::linked_name(&region.place));
        compiled.set_linkage(Linkage::LLVMExternalLinkage);
        compiled.hide();
    }
    speaker.erase();
    Ok(())
}

fn compile(
    scope: &mut Scope<'_>,
    outlined: &str,
    place: &Place,
    level: u32,
    options: &Options,
    speaker: Value,
) -> Bundle {
    log::debug!("planning the region at {place}");
    let stem = format!("{}.{}", place.file.rsplit('/').next().unwrap_or_default(), place.line);
    let bundle =
        |content: Content, findings: Vec<Finding>| Bundle { place: place.clone(), content, findings };
    let mut of_plan = Vec::new();
    let built = match region::plan(scope, outlined) {
        Err(Verdict::NeedsOtherFiles) => return bundle(Content::AwaitingLink, Vec::new()),
        Err(Verdict::Refused(reason)) => Err(reason),
        Ok(planned) => {
            let mut remarks = planned.plan.remarks.clone();
            of_plan.clone_from(&planned.plan.findings);
            let code = extract::extract(planned, options.variants.contains(&Variant::Nvptx64)).and_then(
                |extracted| {
                    options.dump(&format!("{stem}.mapper"), &extracted.mapper)?;
                    options.dump(&format!("{stem}.reducer"), &extracted.reducer)?;
                    verify::verify(&extracted.mapper, &extracted.traits, false)?;
                    if let Some(live) = &extracted.live_mapper {
                        options.dump(&format!("{stem}.live"), live)?;
                        verify::verify(live, &extracted.traits, true)?;
                    }
                    let variants = codegen::build(&extracted, level, options, &stem)?;
                    let names: Vec<&str> =
                        variants.mappers.iter().map(|(variant, _)| variant.name()).collect();
                    remarks.insert(1, format!("built variants: {}", names.join(", ")));
                    remarks.extend(variants.remarks.iter().cloned());
                    variants
                        .warning
                        .iter()
                        .for_each(|warning| speaker.diagnose(false, place, &warning.to_string()));
                    bundle::assemble(extracted, variants)
                },
            );
            code.inspect(|_| remarks.iter().for_each(|remark| speaker.diagnose(true, place, remark)))
                .map_err(legality::fault)
        }
    };
    let mut findings = findings::in_calls(scope, outlined);
    match built {
        Ok(code) => bundle(Content::Code(Box::new(code)), [findings, of_plan].concat()),
        Err(reason) => {
            findings::put_first(&mut findings, &reason);
            warn(speaker, place, is_implied(&scope.source.module, outlined), &findings::summarise(&findings));
            bundle(Content::Refused(reason), findings)
        }
    }
}

fn is_implied(module: &Module, outlined: &str) -> bool {
    module.function(outlined).is_some_and(|function| function.attribute(recognise::IMPLIED).is_some())
}

/// The user has not asked for an implied region to leave the host, so its refusal is only a remark.
fn warn(speaker: Value, place: &Place, is_implied: bool, reason: &impl std::fmt::Display) {
    speaker.diagnose(is_implied, place, &format!("the region runs as plain OpenMP: {reason}"));
}
