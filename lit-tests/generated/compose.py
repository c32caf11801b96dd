"""Picks a region's features, and writes the function that holds it."""

import applications
import barriers
import calls
import carried
import flags
import handles
import hazards
import loops
import memory
import objects
import per_thread
import reductions
import sharing
import team
import updates
from region import LARGEST_TEAM, Feature, Form, Region, Split

READS: list[Feature] = [memory.read_array, memory.read_array, memory.read_scalar, sharing.firstprivate]
RESULTS: list[Feature] = [memory.write_array, memory.modify_array, reductions.scalar_reduction]
FIT_FOR_SIMD: list[Feature] = [
    *READS,
    *RESULTS,
    memory.write_scalar,
    memory.multiply_add,
    memory.interleave_bytes,
    memory.copy_bytes,
    memory.linked_lists,
    memory.store_pointers,
    calls.call,
    calls.call_reading_global,
    calls.call_writing,
    calls.pass_struct,
    calls.recursion,
    calls.function_pointer,
    sharing.private,
    reductions.scalar_reduction,
    reductions.bool_reduction,
    reductions.complex_reduction,
    reductions.section_reduction,
    reductions.whole_array_reduction,
    reductions.declared_reduction,
]
UNFIT_FOR_SIMD: list[Feature] = [
    calls.scratch,
    calls.library,
    calls.printing,
    *[updates.atomic_update] * 3,
    updates.atomic_write,
    updates.atomic_extreme,
    updates.atomic_in_function,
    updates.critical_sums,
    updates.best_so_far,
    updates.append,
    updates.best_with_copy,
    updates.overflow_if_regrouped,
    updates.unreached_critical,
    reductions.pruning,
    reductions.large_array_reduction,
    per_thread.slot,
    per_thread.row,
    carried.cache,
    carried.scratch,
    flags.never_set,
    handles.shared_array,
    team.tasks,
    team.nested_parallel,
]
BESIDE_LOOP: list[Feature] = [team.once, team.once, team.sections, team.second_loop, per_thread.streaming_loop]
MERGES: list[Feature] = [updates.merge_buffer, updates.merge_sums]
# At least one of these uses what the program knows of its split.
BY_SPLIT: dict[Split, list[Feature]] = {
    Split.CHUNKS: [carried.along_run, carried.along_run, carried.recurrence],
    Split.OWNERS: [carried.along_run, carried.recurrence, per_thread.owned_slot, per_thread.owned_slot],
    Split.REPEATABLE: [carried.along_thread, per_thread.identity],
}
CXX: list[Feature] = [
    objects.vectors,
    objects.scratch_vector,
    objects.appended_vector,
    objects.strings,
    objects.closure,
    objects.virtual_call,
    objects.exception,
    objects.failed_allocation,
    objects.reference,
    objects.private_object,
]
HAZARDS: list[Feature] = [
    hazards.aliased_update,
    hazards.aliased_text,
    hazards.aliased_text,
    hazards.racing_store,
    hazards.host_only_callback,
    hazards.ticket,
    hazards.first_to_arrive,
    handles.private_array,
    updates.nested_criticals,
    flags.set_by_iteration,
    flags.set_by_handler,
]
# Alone they are distributed, but beside other features they may not be.
APPLICATIONS: list[Feature] = [
    applications.file_per_iteration,
    applications.shared_file,
    applications.lasting_allocation,
    applications.rare_trap,
    applications.locked_sum,
    applications.progress,
    applications.thread_local_scratch,
]
HAZARDS_BESIDE_LOOP: list[Feature] = [
    barriers.data_across_barrier,
    barriers.single_then_loop,
    barriers.total_after_barrier,
    *[barriers.through_callbacks] * 4,
    *[barriers.through_handles] * 3,
    flags.set_by_thread,
]


def compose(r: Region, *, hazard: bool) -> int:
    """Defines `region_NAME` in the region's file, and returns how many of its entries are parallel."""
    if r.form is not Form.BY_THREAD and not r.simd:
        splits = [Split.UNKNOWN, Split.CHUNKS, Split.OWNERS, Split.REPEATABLE]
        r.split = r.rng.choices(splits, [8, 1, 1, 10 * r.traits.needs_team])[0]
    nest = loops.nest(r)
    features = _features(r, hazard=hazard)
    for feature in features:
        feature(r)
    entries = _team_clauses(r, nest.trips)
    lines = [
        f"// {' '.join(f'{feature.__module__}.{feature.__name__}' for feature in features)}",
        f"void region_{r.name}(void) {{",
        "u64 digest;",
        *r.setup,
        f"for (int round = 0; round < {r.rounds}; round++) {{",
        *r.each_round,
        *(f"#pragma omp critical({lock})" for lock in r.held_locks),
        *_construct(r, nest),
        *r.report,
        "}",
        *r.cleanup,
        "}",
    ]
    r.header.append(f"void region_{r.name}(void);")
    r.home.definitions.append("\n".join(lines))
    return entries


def _pool(r: Region) -> list[Feature]:
    pool = list(FIT_FOR_SIMD)
    # On a real team, the reference itself would now and then lose the last value.
    keeps_last = r.form is not Form.BY_THREAD and not r.traits.needs_team
    if keeps_last:
        pool += [sharing.lastprivate, sharing.linear]
    if r.form is not Form.COMBINED:
        pool += BESIDE_LOOP * 3
    if r.simd:
        return pool
    pool += UNFIT_FOR_SIMD
    if keeps_last:
        pool.append(sharing.first_and_lastprivate)
    pool += [calls.parse_text] if r.form is Form.COMBINED else MERGES * 4
    return pool + [reductions.inexact] * 2 + [updates.merge_inexact] * 2 * (r.form is not Form.COMBINED)


def _hazard(r: Region) -> Feature:
    if r.traits.cxx and r.chance(0.3):
        return objects.replaced_new
    if r.traits.needs_team and r.chance(0.5):
        return hazards.nested_team
    return r.rng.choice(HAZARDS + HAZARDS_BESIDE_LOOP * 2 * (r.form is not Form.COMBINED))


def _features(r: Region, *, hazard: bool) -> list[Feature]:
    # Beside many others, a hazard would seldom be what decides where the region runs. C++ brings its own.
    chosen = r.rng.choices(_pool(r), k=r.rng.randint(0, 2) if hazard or r.traits.cxx else r.rng.randint(1, 4))
    if r.split in BY_SPLIT:
        chosen.append(r.rng.choice(BY_SPLIT[r.split]))
    if r.traits.cxx:
        chosen += r.rng.sample(CXX, r.rng.randint(1, 3))
    if hazard:
        chosen += r.rng.sample(APPLICATIONS, r.rng.randint(1, 3)) if r.chance(0.5) else [_hazard(r)]
    r.rng.shuffle(chosen)
    # The last feature makes everything that was read visible in the output.
    return [*r.rng.sample(READS, r.rng.randint(0, 1)), *chosen, r.rng.choice(RESULTS)]


def _team_clauses(r: Region, trips: list[int]) -> int:
    if r.split is not Split.OWNERS and r.chance(0.2):
        r.team_clauses.append(f"num_threads({r.rng.choice([str(r.rng.randint(1, LARGEST_TEAM)), '1 + round'])})")
    if r.chance(0.1):
        r.team_clauses.append(r.rng.choice(["default(shared)", "proc_bind(spread)", "shared(n)"]))
    if r.chance(0.15):
        condition, entries = r.rng.choice(
            [("n > 3", sum(t > 3 for t in trips)), ("round != 1", r.rounds - (r.rounds > 1))]
        )
        r.team_clauses.append(f"if({r.rng.choice(['', 'parallel: '])}{condition})")
        return entries
    return r.rounds


def _hints(r: Region) -> list[str]:
    inputs, outputs = r.inputs, r.outputs
    kind = r.rng.choice(["missing", "right", "right", "partial", "swapped", "too short", "too long"])
    if kind == "missing":
        return []
    if kind == "partial":
        inputs, outputs = inputs[1:], outputs[1:]
    elif kind == "swapped":
        inputs, outputs = outputs, inputs
    elif kind != "right":
        section = "[1:1]" if kind == "too short" else "[0:n + 1000000]"
        inputs, outputs = ([i.split("[")[0] + section if "[" in i else i for i in items] for items in (inputs, outputs))
    return [f"{clause}({', '.join(items)})" for clause, items in (("input", inputs), ("output", outputs)) if items]


def _construct(r: Region, nest: loops.Nest) -> list[str]:
    loop = [*nest.headers, "{", f"long k = {nest.iteration};", "u64 v = mix(k * 4 + round);", *r.body, "}"]
    worksharing = "for simd" if r.simd else "for"
    clauses = r.team_clauses + _hints(r) + (r.loop_clauses if r.form is Form.COMBINED else [])
    r.rng.shuffle(clauses)
    tag = r.rng.choice([" ", " ", " \\\n"]).join(clauses)
    if r.form is Form.COMBINED:
        return [f"#pragma omp mapreduce {worksharing} {tag}", *loop]
    if r.form is Form.WHOLE:
        nowait = ["nowait"] if not r.barrier and (r.nowait or r.chance(0.4)) else []
        loop.insert(0, " ".join([f"#pragma omp {worksharing}", *r.loop_clauses, *nowait]))
    elif r.barrier:
        loop.append("#pragma omp barrier")
    return [f"#pragma omp mapreduce {tag}", "{", *r.before_loop, *loop, *r.after_loop, "}"]
