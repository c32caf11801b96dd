//! The verifier on mappers that a faulty stage might make.

use super::accesses::Demands;
use super::check;
use crate::llvm::Module;

const WORKER: Demands = Demands { has_proofs: true, is_live: false, saves: false };
const SPECULATING: Demands = Demands { has_proofs: true, is_live: true, saves: true };
const UPDATE: &str = "call void @__omr_update(ptr @shared, i64 1, i32 0)";

/// What the verifier says of a task with this body. `!0` to `!3` are the proofs private, early, apart and watched.
fn complaint(demands: Demands, body: &[&str]) -> String {
    let ir = format!(
        "@shared = external global i32
        @own = external thread_local global i32
        declare void @__omr_update(ptr, i64, i32)
        declare void @__omr_touched(i32, i64, i64)
        declare void @__omr_save(i64, i64)
        declare ptr @__omr_code(ptr, i32)
        declare i32 @rand()
        declare void @stranger()
        declare double @sin(double)
        define void @omr.map(ptr %arguments) {{
            call void @task(ptr %arguments)
            ret void
        }}
        define internal void @task(ptr %pointer) {{
            %local = alloca i32
            {}
            ret void
        }}
        !0 = !{{!\"private\"}}
        !1 = !{{!\"early\"}}
        !2 = !{{!\"apart\"}}
        !3 = !{{!\"watched\"}}",
        body.join("\n")
    );
    check(&Module::parse(ir.as_bytes()).unwrap(), demands).err().unwrap_or_default()
}

#[test]
fn a_mapper_whose_every_step_is_accounted_for_passes() {
    let body = [
        "store i32 1, ptr %local",
        "store i32 1, ptr %pointer, !omr.proof !1",
        UPDATE,
        "call double @sin(double 1.0)",
        "call void @__omr_touched(i32 0, i64 0, i64 4)",
        "store i32 1, ptr %pointer, !omr.proof !3",
        "%code = call ptr @__omr_code(ptr %pointer, i32 0)",
        "call void %code()",
    ];
    assert_eq!(complaint(WORKER, &body), "");
}

#[test]
fn each_step_that_is_not_accounted_for_is_found() {
    for (body, wanted) in [
        (&["call i32 @rand()"][..], "a call of `rand`"),
        (&["call void @stranger()"], "a call of `stranger`"),
        (&["call void %pointer()"], "that a worker cannot make"),
        (&["load i32, ptr @own"], "the thread-local `own`"),
        (&["atomicrmw add ptr @shared, i32 1 monotonic"], "an atomic operation"),
        (&["load i32, ptr %pointer"], "neither watched nor proved"),
        (&["store i32 1, ptr @shared, !omr.proof !0"], "called private"),
        (&[UPDATE, "load i32, ptr %pointer, !omr.proof !1"], "called early"),
        (&[UPDATE, "load i32, ptr @shared, !omr.proof !2"], "called apart"),
        (&["store i32 1, ptr %pointer, !omr.proof !3"], "reports nothing"),
    ] {
        let complaint = complaint(WORKER, body);
        assert!(complaint.contains(wanted), "{body:?}: {complaint}");
    }
}

#[test]
fn a_task_that_speculates_must_save_before_it_writes() {
    let write = "store i32 1, ptr %pointer, !omr.proof !1";
    assert!(complaint(SPECULATING, &[write]).contains("could not be taken back"));
    assert_eq!(complaint(SPECULATING, &["call void @__omr_save(i64 0, i64 4)", write]), "");
}
