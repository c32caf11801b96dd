//! The names of OpenMR's environment variables, so that a misspelt one does not go unnoticed.

use crate::message::{Number, Reason};

const PREFIX: &str = "OMR_";
/// Those of `docs/settings.md`, without the prefix.
const SETTINGS: &str = "ADDRESS ADVERSE CC_DUMP CC_LIBDEVICE CC_SAFE CC_TARGETS CC_TRACE CHECK CHECKPOINT CLANG CLUSTER_TIMEOUT DEVICE \
    EMULATOR ENGINE GATEWAY HADOOP_ARGS HOSTFILE HOSTS LOG NODE_TIMEOUT PEERS PLACEMENT PORTS PROGRESS RESIDENT SLURM_ARGS SLURM_JOBS \
    SPARK_ARGS SPARK_MASTER STAGE STATS STORE STRICT SUMMARY TASKS TRACE VARIANT WORKERS WORKER_MEMORY";
/// Those by which OpenMR's own processes tell each other something.
const INTERNAL: [&str; 5] =
    ["CC_TYPE_TESTS", "CC_WRAPPER", "SLURM_JOB_NAME", "WORKER_RESTARTED", "WORKER_SHARE"];

/// A warning for each variable of this process that is nearly a setting.
pub fn misspelt() -> impl Iterator<Item = Reason> {
    std::env::vars_os().filter(|(_, value)| !value.is_empty()).filter_map(|(name, _)| {
        let name = name.to_str()?;
        let meant = meant_by(name)?;
        Some(Number::SETTING.because(format!("{name} is no setting, and is ignored; write {PREFIX}{meant}")))
    })
}

/// Other software has names with this prefix too, so one that is far from every setting means none.
fn meant_by(name: &str) -> Option<&'static str> {
    let is_known = |rest| SETTINGS.split(' ').chain(INTERNAL).any(|known| known == rest);
    if name.strip_prefix(PREFIX).is_some_and(is_known) {
        return None;
    }
    let upper = name.to_ascii_uppercase();
    let rest = upper.strip_prefix(PREFIX).filter(|rest| !rest.contains(char::is_control))?;
    let distances = SETTINGS.split(' ').map(|setting| (strsim::osa_distance(rest, setting), setting));
    let near = distances.filter(|&(distance, setting)| distance <= (setting.len() / 3).min(3));
    near.min().map(|(_, setting)| setting)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_nearest_setting_is_meant() {
        for (name, meant) in [
            ("OMR_ENGIN", "ENGINE"),
            ("OMR_WORKER", "WORKERS"),
            ("OMR_STIRCT", "STRICT"),
            ("omr_engine", "ENGINE"),
            ("OMR_HOST_FILE", "HOSTFILE"),
            ("OMR_TARGETS", "CC_TARGETS"),
        ] {
            assert_eq!(meant_by(name), Some(meant));
        }
    }

    #[test]
    fn right_internal_and_unrelated_names_mean_nothing_else() {
        for name in ["OMR_STAGE", "OMR_CC_WRAPPER", "OMR_BIN", "OMR_HOME", "OMR_", "OMP_PLACES", "ENGINE"] {
            assert_eq!(meant_by(name), None, "{name}");
        }
    }

    #[test]
    fn the_settings_are_those_of_the_manual() {
        let words = include_str!("../../../docs/settings.md")
            .split(|character: char| !character.is_ascii_uppercase() && character != '_');
        let described: BTreeSet<_> = words.filter_map(|word| word.strip_prefix(PREFIX)).collect();
        assert_eq!(described, SETTINGS.split(' ').collect());
    }
}
