//! The command line of `omr run`, whose own options are mixed with the scheduler's.

use std::ffi::OsString;

/// What to run, and where.
#[derive(clap::Args)]
#[command(
    override_usage = "omr run [OPTIONS] [SLURM OPTIONS] -- PROGRAM [ARGUMENTS]...",
    after_help = "Other options before `--` go to Slurm's salloc, as in --partition=short."
)]
pub struct Options {
    /// How many nodes to use, the program's own included [default: all that are listed or allocated, or else 1]
    #[arg(long, short = 'N', value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    pub(super) nodes: Option<u32>,
    /// The time limit for Slurm: 90m, 2h, 1d12h, or in Slurm's own form
    #[arg(long, short, value_name = "T", value_parser = slurm_time)]
    pub(super) time: Option<String>,
    /// A shorter limit for the workers' jobs, which then get through the queue sooner, and are replaced as they end
    #[arg(long, value_name = "T", value_parser = slurm_time, conflicts_with = "wait")]
    pub(super) worker_time: Option<String>,
    /// Use these machines through ssh, as in a,b,c
    #[arg(long, value_name = "LIST")]
    pub(super) hosts: Option<String>,
    /// Ask Slurm for one job with all the nodes, and start only when it has them
    #[arg(long)]
    pub(super) wait: bool,
    /// Print what would be run or submitted
    #[arg(long)]
    pub(super) dry_run: bool,
    #[arg(long = "for-scheduler", hide = true, allow_hyphen_values = true)]
    pub(super) for_scheduler: Vec<String>,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    pub(super) command: Vec<OsString>,
}

const WITH_VALUE: [&str; 6] = ["--nodes", "-N", "--time", "-t", "--worker-time", "--hosts"];
const FLAGS: [&str; 4] = ["--wait", "--dry-run", "--help", "-h"];

/// Marks the words of `omr run` that are meant for the scheduler, since the parser takes no options that it does not know.
pub fn arrange(mut words: Vec<OsString>) -> Vec<OsString> {
    if words.get(1).is_none_or(|command| command != "run") {
        return words;
    }
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    let mut is_value = false;
    for word in &mut words[2..end] {
        let text = word.to_string_lossy().into_owned();
        let has_value = |option: &&str| {
            text.strip_prefix(option).is_some_and(|rest| option.len() == 2 || rest.starts_with('='))
        };
        let is_own = is_value
            || FLAGS.contains(&&*text)
            || WITH_VALUE.contains(&&*text)
            || WITH_VALUE.iter().any(has_value);
        is_value = !is_value && WITH_VALUE.contains(&&*text);
        if !is_own {
            *word = format!("--for-scheduler={text}").into();
        }
    }
    words
}

/// Slurm counts in minutes.
fn slurm_time(text: &str) -> std::result::Result<String, String> {
    if text.starts_with(|first: char| first.is_ascii_digit())
        && text.chars().all(|letter| "0123456789:-".contains(letter))
    {
        return Ok(text.into());
    } else if ["UNLIMITED", "INFINITE"].contains(&&*text.to_uppercase()) {
        return Ok("0".into());
    }
    let time = humantime::parse_duration(&text.to_lowercase())
        .map_err(|_| "write it as 90m, 2h, 1d12h or 2:00:00")?;
    Ok(time.as_secs().div_ceil(60).max(1).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::Parser;

    #[derive(Parser)]
    struct Run {
        #[command(flatten)]
        options: Options,
    }

    #[test]
    fn own_options_are_picked_from_among_the_schedulers() {
        let line = "omr run -p short -N4 --time-min=5 --time 1h30m --mem 4G --wait -- ./a --nodes 9 -- b";
        let Run { options } = Run::parse_from(&arrange(line.split(' ').map(Into::into).collect())[1..]);
        assert_eq!((options.nodes, options.time.as_deref(), options.wait), (Some(4), Some("90"), true));
        assert_eq!(options.for_scheduler, ["-p", "short", "--time-min=5", "--mem", "4G"]);
        assert_eq!(options.command, ["./a", "--nodes", "9", "--", "b"]);
    }

    #[test]
    fn times_become_slurms() {
        assert_eq!(
            ["2h", "30s", "1-12", "2:00:00"].map(|text| slurm_time(text).unwrap()),
            ["120", "1", "1-12", "2:00:00"]
        );
        assert_eq!(["2M", "UNLIMITED"].map(|text| slurm_time(text).unwrap()), ["2", "0"]);
        assert!(slurm_time("soon").is_err());
    }
}
