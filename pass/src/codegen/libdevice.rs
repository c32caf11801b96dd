//! Finds NVIDIA's math library, in a CUDA installation or in NVIDIA's wheel.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

const VARIABLE: &str = "OMR_CC_LIBDEVICE";
const FILE: &str = "nvvm/libdevice/libdevice.10.bc";
const USUAL_HOMES: [&str; 3] = ["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"];
/// Of CUDA 12 and 13, under a folder of Python's packages.
const WHEEL_HOMES: [&str; 2] = ["nvidia/cuda_nvcc", "nvidia/cu13"];

/// An error continues "needs libdevice, ...".
pub fn read() -> Result<&'static [u8], String> {
    static BITCODE: OnceLock<Result<Vec<u8>, String>> = OnceLock::new();
    let read = || match std::env::var_os(VARIABLE)
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
        .or_else(find)
    {
        Some(path) => std::fs::read(&path).map_err(|error| {
            format!("and {path:?} cannot be read: {error}; set {VARIABLE} to libdevice.10.bc")
        }),
        None => Err("which is not found; run `pip install nvidia-cuda-nvcc-cu12`, or set CUDA_HOME".into()),
    };
    BITCODE.get_or_init(read).as_deref().map_err(String::clone)
}

fn find() -> Option<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(std::env::var_os)
        .map(PathBuf::from);
    let tools = which::which_all("ptxas").into_iter().flatten().filter_map(|tool| tool.canonicalize().ok());
    let beside_tools = tools.filter_map(|tool| tool.ancestors().nth(2).map(Path::to_path_buf));
    let homes = named
        .chain(beside_tools)
        .chain(USUAL_HOMES.map(PathBuf::from))
        .chain(std::iter::once_with(wheel_homes).flatten());
    homes.map(|home| home.join(FILE)).find(|file| file.is_file())
}

fn wheel_homes() -> Vec<PathBuf> {
    let mut python = Command::new("python3");
    let listed =
        python.args(["-c", "import sys; print(*sys.path[1:], sep='\\n')"]).stdin(Stdio::null()).output();
    let folders =
        listed.map(|listed| String::from_utf8_lossy(&listed.stdout).into_owned()).unwrap_or_default();
    folders.lines().flat_map(|folder| WHEEL_HOMES.map(|home| Path::new(folder).join(home))).collect()
}
