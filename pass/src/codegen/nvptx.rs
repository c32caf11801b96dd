//! The variant for NVIDIA's GPUs: PTX, which the node's driver compiles for its own.

use omr_abi::bundle::Object;
use omr_abi::kernel;
use omr_support::message::Number;

use super::{Settings, Variants, libdevice};
use crate::llvm::{self, Linkage, Module, Value};
use crate::transform::extract::Extracted;
use crate::transform::extract::kernel::{CPU, LIBDEVICE_PREFIX};

/// Also gives `variants` what a worker must know of the kernels. An error says why there are none.
pub(super) fn compile(
    extracted: &Extracted,
    settings: &Settings<'_>,
    variants: &mut Variants,
) -> Result<Object, String> {
    let (module, description) =
        extracted.kernels.as_ref().ok_or("it was not extracted")?.as_ref().map_err(String::clone)?;
    settings.options.dump(&format!("{}.kernels", settings.stem), module)?;
    let math: Vec<Value> = module
        .functions()
        .into_iter()
        .filter(|function| function.name().starts_with(LIBDEVICE_PREFIX))
        .collect();
    let library = math.first().map(|first| {
        libdevice::read().map_err(|remedy| {
            let text =
                format!("`{}` needs NVIDIA's libdevice, {remedy}", &first.name()[LIBDEVICE_PREFIX.len()..]);
            variants.warning =
                Some(Number::LIBDEVICE.because(format!("the region gets no nvptx64 variant: {text}")));
            text
        })
    });
    let library = library.transpose()?;
    let ptx = llvm::start_child(|| {
        library.map_or(Ok(()), |bitcode| link(module, &math, Module::parse(bitcode)?))?;
        Settings { level: 3, ..*settings }.finish(module, CPU, 0, "mapper.nvptx64")
    })?
    .finish()?;
    settings.options.dump_file(&format!("{}.ptx", settings.stem), &ptx)?;
    variants.kernel = Some(description.clone());
    Ok(Object(ptx))
}

fn link(module: &Module, math: &[Value], library: Module) -> Result<(), String> {
    let is_missing = |wanted: &&Value| {
        library.function(&wanted.name()).is_none_or(|found| found.value_type() != wanted.value_type())
    };
    if let Some(missing) = math.iter().find(is_missing) {
        return Err(format!(
            "it calls `{}`, which libdevice lacks",
            &missing.name()[LIBDEVICE_PREFIX.len()..]
        ));
    }
    module.link(library)?;
    let helpers = module
        .defined_functions()
        .into_iter()
        .filter(|function| ![kernel::MAP, kernel::REDUCE].contains(&function.name().as_str()));
    helpers.for_each(|helper| helper.set_linkage(Linkage::LLVMInternalLinkage));
    module.run_passes("globaldce", CPU)
}
