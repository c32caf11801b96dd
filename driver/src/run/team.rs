//! A team as large as the cluster, for a region that sees its team and so has only one task for each thread.
//!
//! Programs size their arrays by `omp_get_max_threads()`, so the runtime cannot enlarge the team of one region. It has to
//! be `OMP_NUM_THREADS`, for the whole program. That crowds the host's own cores, so it is set only where it is needed.

use super::{say, setting};
use omr_abi::bundle::{Bundle, Content, Split};
use omr_cluster::site::{Node, ssh};
use std::path::Path;
use std::process::{Child, Stdio};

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
    let asked = Vec::from_iter(nodes.iter().filter(|node| node.cores.is_none()).filter_map(ask_for_cores));
    let answer = |ssh: Child| {
        String::from_utf8(ssh.wait_with_output().ok()?.stdout).ok()?.lines().last()?.parse::<u32>().ok()
    };
    let cores = nodes.iter().filter_map(|node| node.cores).chain(asked.into_iter().filter_map(answer));
    let cores = Some(cores.fold(0, u32::saturating_add)).filter(|&cores| cores > 0)?;
    say(&format!("OMP_NUM_THREADS={cores}, the nodes' cores, since {reason}"));
    Some(cores)
}

/// A node that does not answer counts for nothing here. The program will name it.
fn ask_for_cores(node: &Node) -> Option<Child> {
    let mut ssh = ssh::command();
    // `nproc` would repeat the node's own `OMP_NUM_THREADS`.
    ssh.args(["-o", "ConnectTimeout=10", &node.name, "env -u OMP_NUM_THREADS nproc"]);
    ssh.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()
}
