"""Picks a region's features, and writes the function that holds it."""

import calls
import hazards
import loops
import memory
import reductions
import sharing
import team
import updates
from region import LARGEST_TEAM, Feature, Form, Region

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
    team.thread_state,
    team.tasks,
    team.nested_parallel,
]
BESIDE_LOOP: list[Feature] = [team.once, team.once, team.sections, team.second_loop]
HAZARDS: list[Feature] = [hazards.aliased_update, hazards.ticket, hazards.first_to_arrive, hazards.escaping_allocation]
BARRIER_HAZARDS: list[Feature] = [hazards.data_across_barrier, hazards.single_then_loop, hazards.total_after_barrier]


def compose(r: Region, *, hazard: bool, may_fall_back: bool) -> int:
    """Defines `region_NAME` in the region's file, and returns how many of its entries are parallel."""
    nest = loops.nest(r)
    for feature in _features(r, hazard=hazard, may_fall_back=may_fall_back):
        feature(r)
    entries = _team_clauses(r, nest.trips)
    lines = [
        f"void region_{r.name}(void) {{",
        "u64 digest;",
        *r.setup,
        f"for (int round = 0; round < {r.rounds}; round++) {{",
        *r.each_round,
        *_construct(r, nest),
        *r.report,
        "}",
        *r.cleanup,
        "}",
    ]
    r.header.append(f"void region_{r.name}(void);")
    r.home.definitions.append("\n".join(lines))
    return entries


def _features(r: Region, *, hazard: bool, may_fall_back: bool) -> list[Feature]:
    pool = list(FIT_FOR_SIMD)
    if r.form is not Form.BY_THREAD:
        pool += [sharing.lastprivate, sharing.linear]
    if r.form is not Form.COMBINED:
        pool += BESIDE_LOOP * 2
    if not r.simd:
        pool += UNFIT_FOR_SIMD
        if r.form is not Form.BY_THREAD:
            pool.append(sharing.first_and_lastprivate)
        if r.form is not Form.COMBINED:
            pool += [updates.merge_buffer] * 4
        # Plain OpenMP does not promise the same bits.
        if not may_fall_back:
            pool += [reductions.inexact] * 2
    chosen = r.rng.choices(pool, k=r.rng.randint(1, 4))
    if hazard:
        extra = r.rng.choice(HAZARDS + BARRIER_HAZARDS * (r.form is not Form.COMBINED))
        chosen.insert(r.rng.randint(0, len(chosen)), extra)
    # The last feature makes everything that was read visible in the output.
    return [*r.rng.sample(READS, r.rng.randint(0, 1)), *chosen, r.rng.choice(RESULTS)]


def _team_clauses(r: Region, trips: list[int]) -> int:
    if r.chance(0.2):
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
