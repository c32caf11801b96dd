//! The two ends of deferred code: the task records its inputs, and the reducer runs it from the record.

use omr_abi::bundle::SiteKind;
use omr_abi::symbols;

use super::entry_point;
use crate::legality::Deferred;
use crate::llvm::{Builder, Kind, Module, Opcode, Value};

/// `reducer` is a copy of the module that `deferred` refers to.
pub fn add_reducer_entries(reducer: &Module, deferred: &[Deferred]) -> Result<Vec<Value>, String> {
    let copy_of = |function: Option<Value>| {
        function.and_then(|function| reducer.function(&function.name())).ok_or("deferred code was not copied")
    };
    let mut entries = Vec::new();
    for (site, deferred) in deferred.iter().enumerate() {
        let code = copy_of(deferred.call.callee())?;
        entries.push(entry_point(reducer, code, &symbols::replay(site), |builder, inputs| {
            let mut arguments = code.parameters();
            let types: Vec<_> = deferred.input_order.iter().map(|&index| arguments[index].ty()).collect();
            deferred
                .input_order
                .iter()
                .zip(builder.unpack(&types, inputs))
                .for_each(|(&index, input)| arguments[index] = input);
            arguments
        }));
        if deferred.combine.is_some() {
            // Inlining may have given two sites one function.
            let combine = copy_of(deferred.combine)?;
            let entry = reducer.add_function(&symbols::combine(site), combine.value_type());
            entry.inherit_attributes(combine);
            let builder = Builder::in_new_block(reducer, entry);
            builder.call(combine, &entry.parameters());
            builder.return_void();
            entries.push(entry);
        }
    }
    Ok(entries)
}

pub fn record(mapper: &Module, deferred: &[Deferred]) {
    let word = mapper.integer(64);
    for (site, deferred) in deferred.iter().enumerate() {
        let builder = Builder::before(mapper, deferred.call);
        if let (SiteKind::Reduction(_), [list, items @ ..]) = (&deferred.site.kind, &deferred.captured[..]) {
            items.iter().for_each(|&item| keep_in_register(&builder, item, *list, deferred.call));
        }
        let inputs = builder.pack(
            &deferred.input_order.iter().map(|&index| deferred.call.operand(index)).collect::<Vec<_>>(),
        );
        let size = |variable: Value| {
            builder.binary(
                Opcode::LLVMMul,
                builder.word(variable.operand(0), false),
                word.constant(variable.allocated_type().bytes(mapper)),
            )
        };
        let objects: Vec<Value> = [inputs]
            .iter()
            .chain(&deferred.captured)
            .flat_map(|&variable| [variable, size(variable)])
            .collect();
        builder.call_void(
            symbols::DEFER,
            &[
                mapper.integer(32).constant(site as u64),
                builder.pack(&objects),
                word.constant(objects.len() as u64 / 2),
            ],
        );
        deferred.call.erase();
    }
    let mut seen = std::collections::HashSet::new();
    let gives = |each: &&Deferred| {
        matches!(
            each.site.kind,
            SiteKind::Critical { keeps_heap: true, .. } | SiteKind::Critical { is_searched: true, .. }
        )
    };
    deferred
        .iter()
        .filter(gives)
        .flat_map(|each| &each.captured)
        .for_each(|&variable| clear_at_start(mapper, variable));
    let read_by_criticals =
        deferred.iter().filter(|deferred| deferred.combine.is_none()).flat_map(|deferred| &deferred.captured);
    read_by_criticals.filter(|&&variable| seen.insert(variable)).for_each(|&variable| pad(mapper, variable));
}

/// A reduction's variable has its address taken, so each iteration would store it. The loop gets a twin that has not.
fn keep_in_register(before_call: &Builder<'_>, variable: Value, list: Value, call: Value) {
    let ty = variable.allocated_type();
    let is_access = |user: &Value| match user.opcode() {
        Some(Opcode::LLVMLoad) => user.ty() == ty,
        Some(Opcode::LLVMStore) => user.operand(0).ty() == ty,
        _ => false,
    };
    // The list that clang fills for libomp is the only place where its address may be kept.
    let is_for_record = |user: &Value| {
        *user == call
            || user.callee_name().starts_with("llvm.lifetime")
            || user.is(Opcode::LLVMStore) && user.operand(0) == variable && user.operand(1).roots() == [list]
    };
    let (accesses, others): (Vec<Value>, Vec<Value>) = variable.users().into_iter().partition(is_access);
    if matches!(ty.kind(), Kind::Integer(_) | Kind::Float | Kind::Double)
        && variable.operand(0).integer() == Some(1)
        && others.iter().all(is_for_record)
    {
        let twin = before_call.local(ty);
        twin.set_alignment(variable.alignment());
        accesses
            .iter()
            .for_each(|access| access.set_operand(usize::from(access.is(Opcode::LLVMStore)), twin));
        before_call.store(before_call.load(ty, twin), variable);
    }
}

/// What an earlier variable has left in its padding could pass for a pointer to an allocation, which would then be given away.
fn clear_at_start(mapper: &Module, variable: Value) {
    const MOST_BYTES: u64 = 1024;
    let bytes = variable.allocated_type().bytes(mapper);
    for start in variable
        .users()
        .into_iter()
        .filter(|user| bytes <= MOST_BYTES && user.calls_any("llvm.lifetime.start"))
    {
        let arguments = [
            variable,
            mapper.integer(8).zero(),
            mapper.integer(64).constant(bytes),
            mapper.integer(1).zero(),
        ];
        Builder::before(mapper, start.next().unwrap_or(start)).call_void("llvm.memset.p0.i64", &arguments);
    }
}

/// So that a pointer just past the variable cannot be taken for one to its neighbour.
fn pad(mapper: &Module, variable: Value) {
    let is_single =
        variable.operand(0).integer() == Some(1) && variable.block() == variable.function().entry();
    if is_single {
        let padded = Builder::before(mapper, variable)
            .local(mapper.structure(&[variable.allocated_type(), mapper.integer(8)]));
        padded.set_alignment(variable.alignment());
        // Variables that are captured together must not share their stack slot either.
        variable
            .users()
            .into_iter()
            .filter(|user| user.callee_name().starts_with("llvm.lifetime"))
            .for_each(Value::erase);
        variable.replace_with(padded);
        variable.erase();
    } else {
        let one = variable.operand(0).ty().constant(1);
        variable.set_operand(
            0,
            Builder::before(mapper, variable).binary(Opcode::LLVMAdd, variable.operand(0), one),
        );
    }
}
