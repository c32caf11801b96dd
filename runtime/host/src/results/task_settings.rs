//! Reads and restores the settings that libomp keeps for the current OpenMP task.

use omr_task::TaskSettings;

use crate::process::libomp::omp_get_max_threads;

unsafe extern "C" {
    safe fn omp_get_dynamic() -> i32;
    safe fn omp_get_max_active_levels() -> i32;
    safe fn omp_get_schedule(kind: &mut u32, chunk: &mut i32);
    safe fn omp_set_dynamic(is_dynamic: i32);
    safe fn omp_set_max_active_levels(levels: i32);
    safe fn omp_set_num_threads(threads: i32);
    safe fn omp_set_schedule(kind: u32, chunk: i32);
}

pub fn current() -> TaskSettings {
    let mut schedule = (0, 0);
    omp_get_schedule(&mut schedule.0, &mut schedule.1);
    TaskSettings {
        max_threads: omp_get_max_threads(),
        max_active_levels: omp_get_max_active_levels(),
        is_dynamic: omp_get_dynamic() != 0,
        schedule,
    }
}

pub fn restore(earlier: TaskSettings) {
    if current() != earlier {
        omp_set_num_threads(earlier.max_threads);
        omp_set_max_active_levels(earlier.max_active_levels);
        omp_set_dynamic(earlier.is_dynamic.into());
        omp_set_schedule(earlier.schedule.0, earlier.schedule.1);
    }
}
