//! Turns the arrays of `mapreduce data` into addresses that the runtime supplies.
//!
//! Regions see a dataset as an ordinary array that is defined elsewhere. Once they are extracted, the symbol becomes
//! a variable that holds the address, and the file's own code loads that.

use omr_abi::symbols;
use omr_dataset::check_name;

use crate::llvm::{Builder, Kind, Linkage, Module, Value};

/// Before any constructor of the program's own.
const DECLARE_PRIORITY: u32 = 50;

#[derive(Default)]
pub struct Datasets {
    descriptions: Vec<Value>,
    arrays: Vec<Value>,
    /// Variables that start with an address in a dataset: where in them, and that address.
    initialised: Vec<(Value, u64, Value)>,
}

pub fn recognise(module: &Module) -> Result<Datasets, String> {
    let mut datasets = Datasets::default();
    let is_description = |variable: &Value| {
        variable.name().contains(symbols::DATASET_DESCRIPTION) && variable.initializer().is_some()
    };
    datasets.descriptions = module.variables().into_iter().filter(is_description).collect();
    for description in &datasets.descriptions {
        let fields = description.initializer().map(Value::operands).unwrap_or_default();
        let named = fields
            .first()
            .filter(|array| array.is_variable())
            .zip(fields.get(1).and_then(|name| name.text()));
        let (&array, name) =
            named.ok_or("a dataset needs a string for its name, and must not be a member [OMR105]")?;
        check_name(&name).map_err(|reason| format!("{} [OMR105]", reason.text))?;
        if array.is_constant_variable() || array.initializer().is_some_and(|value| !value.is_null()) {
            return Err(format!(
                "dataset {name:?} has a type that is constant or has initial values; use a plain one [OMR105]"
            ));
        }
        let symbol = format!("{}{name}", symbols::DATASET);
        if array.name().starts_with(symbols::DATASET) && array.name() != symbol {
            return Err(format!(
                "the array of dataset {name:?} is another dataset's too; rename one of the arrays [OMR105]"
            ));
        }
        let shared = module.global(&symbol).unwrap_or_else(|| {
            let shared = module.declare_variable(&symbol, array.value_type());
            shared.set_alignment(64);
            datasets.arrays.push(shared);
            shared
        });
        if array != shared {
            array.replace_with(shared);
            array.erase();
        }
    }
    if !datasets.arrays.is_empty() {
        for variable in module
            .variables()
            .into_iter()
            .filter(|variable| variable.linkage() != Linkage::LLVMAppendingLinkage)
        {
            if let Some(value) = variable.initializer().filter(|_| !datasets.descriptions.contains(&variable))
            {
                datasets.find_addresses(module, variable, 0, value);
            }
        }
    }
    if datasets.initialised.iter().any(|(variable, ..)| variable.is_thread_local()) {
        return Err(
            "a thread-local variable starts with a dataset's address; assign that in the program [OMR105]"
                .into(),
        );
    }
    Ok(datasets)
}

impl Datasets {
    pub fn is_empty(&self) -> bool {
        self.arrays.is_empty()
    }

    fn depends_on_dataset(&self, value: Value) -> bool {
        self.arrays.contains(&value)
            || !value.is_global() && value.operands().into_iter().any(|part| self.depends_on_dataset(part))
    }

    fn find_addresses(&mut self, module: &Module, variable: Value, offset: u64, value: Value) {
        let ty = value.ty();
        let offset_of = |index: usize| match ty.kind() {
            Kind::Array(element, _) => index as u64 * element.bytes(module),
            _ => ty.field_offset(index, module),
        };
        if matches!(ty.kind(), Kind::Struct(_) | Kind::Array(..)) {
            for (index, part) in value.operands().into_iter().enumerate() {
                self.find_addresses(module, variable, offset + offset_of(index), part);
            }
        } else if self.depends_on_dataset(value) {
            self.initialised.push((variable, offset, value));
        }
    }

    pub fn bind(self, module: &Module) {
        let constructor = |priority: u32, fill: &dyn Fn(&Builder<'_>)| {
            let function = module.add_function("omr.datasets", module.void().function(&[], false));
            function.set_linkage(Linkage::LLVMInternalLinkage);
            let builder = Builder::in_new_block(module, function);
            fill(&builder);
            builder.return_void();
            function.run_at_start(priority);
        };
        if self.is_empty() {
            return;
        }
        constructor(DECLARE_PRIORITY, &|builder| {
            for &description in &self.descriptions {
                builder.call_void(symbols::DECLARE_DATASET, &[description]);
            }
        });
        constructor(DECLARE_PRIORITY + 1, &|builder| {
            for &(variable, offset, address) in &self.initialised {
                variable.set_constant(false);
                builder.store(address, builder.offset(variable, offset)).set_alignment(1);
            }
        });
        for array in self.arrays {
            let (name, handle) = (array.name(), module.add_constant("", module.pointer().zero()));
            module.replace_in_each_function(array, |builder| {
                let load = builder.load(module.pointer(), handle);
                load.set_metadata("invariant.load", module.metadata_node(&[]));
                load
            });
            array.replace_with(handle);
            array.erase();
            handle.set_name(&name);
            handle.set_constant(false);
            handle.set_linkage(Linkage::LLVMWeakAnyLinkage);
            handle.hide();
        }
    }
}
