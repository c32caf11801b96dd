//! A team as large as the cluster, for a region that sees its team and so has only one task for each thread.
//!
//! Programs size their arrays by `omp_get_max_threads()`, so the runtime cannot enlarge the team of one region. It has to
//! be `OMP_NUM_THREADS`, for the whole program. That crowds the host's own cores, so it is set only where it is needed.

use super::{say, setting};
use omr_abi::bundle::{Bundle, Content, Split};
use omr_cluster::site::{Node, ssh};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

/// How long the nodes have to tell their cores.
const PATIENCE: Duration = Duration::from_secs(15);

/// Says what it has chosen, and why. A dry run logs in nowhere.
pub fn size(program: &Path, nodes: &[Node], is_dry_run: bool) -> Option<u32> {
    let sees_team =
        |bundle: &Bundle| matches!(&bundle.content, Content::Code(code) if code.traits.split == Split::Team);
    let region = crate::inspect::read(program).ok()?.into_iter().find(sees_team)?.place;
    let reason = format!("the region at {region} has one task for each thread");
    if let Some(own) = setting("OMP_NUM_THREADS") {
        say(&format!(
            "OMP_NUM_THREADS stays {own}, though {reason}; unset it to get a thread for each of the nodes' cores"
        ));
        return None;
    }
    if is_dry_run && nodes.iter().any(|node| node.cores.is_none()) {
        say(&format!("OMP_NUM_THREADS would be the sum of the nodes' cores, since {reason}"));
        return None;
    }
    let deadline = Instant::now() + PATIENCE;
    let asked = Vec::from_iter(
        nodes.iter().map(|node| (node, node.cores.is_none().then(|| ask_for_cores(node)).flatten())),
    );
    let (mut cores, mut silent) = (0u32, Vec::new());
    for (node, ssh) in asked {
        match node.cores.or_else(|| answer(ssh?, deadline)) {
            Some(own) => cores = cores.saturating_add(own),
            None => silent.push(node.name.as_str()),
        }
    }
    let without =
        if silent.is_empty() { String::new() } else { format!(" (none are known of {})", silent.join(", ")) };
    say(&match cores {
        0 => format!("OMP_NUM_THREADS is not set to the nodes' cores{without}, though {reason}"),
        _ => format!("OMP_NUM_THREADS={cores}, the nodes' cores{without}, since {reason}"),
    });
    Some(cores).filter(|&cores| cores > 0)
}

fn ask_for_cores(node: &Node) -> Option<Child> {
    let mut ssh = ssh::command();
    // A login may print text of its own, and `nproc` would repeat the node's settings for OpenMP.
    ssh.args([&node.name, "echo; env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc"]);
    ssh.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()
}

fn answer(mut ssh: Child, deadline: Instant) -> Option<u32> {
    while ssh.try_wait().ok()?.is_none() {
        if Instant::now() > deadline {
            let _ = ssh.kill().and_then(|()| ssh.wait());
            return None;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    String::from_utf8_lossy(&ssh.wait_with_output().ok()?.stdout).lines().last()?.parse().ok()
}
