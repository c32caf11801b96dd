//! Streams a file into a dataset, or a dataset into a file. The old one stays until the new one is whole.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use futures::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use omr_dataset::{Element, Extents, Manifest, Shape, fault};
use omr_memory::{BLOCK_BYTES, is_zero};
use omr_protocol::store::MOST_PACK_BLOCKS;
use omr_store::Store;
use omr_store::packs::{self, Uploads, joined};
use omr_support::message::Reason;

use super::byte_order::ByteOrder;
use super::{mistakes, npy};

const PACK_BYTES: usize = MOST_PACK_BLOCKS * BLOCK_BYTES;
const PACKS_AT_ONCE: usize = 4;

/// Shown only on a terminal.
fn progress_bar(name: &str, bytes: Option<u64>) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{prefix} {bytes}/{total_bytes} {wide_bar} {bytes_per_sec}, {eta} left");
    let bar = bytes.map_or_else(ProgressBar::no_length, ProgressBar::new).with_prefix(name.to_owned());
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_finish(ProgressFinish::AndClear)
}

pub async fn put(
    store: &Store,
    name: &str,
    path: &Path,
    element: Option<Element>,
    lengths: Option<Vec<u64>>,
) -> Result<(), Reason> {
    let bad = |why: String| fault(name, format_args!("{} {why}", path.display()));
    let unreadable = |error: io::Error| bad(format!("cannot be read: {error}; check the path"));
    // Opening /dev/stdin would start a file again.
    let file =
        if path == "-" { io::stdin().as_fd().try_clone_to_owned().map(File::from) } else { File::open(path) };
    let mut file = file.map_err(unreadable)?;
    let bar =
        progress_bar(name, file.metadata().ok().filter(|found| found.is_file()).map(|found| found.len()));
    let mut start = Vec::new();
    (&mut file).take(mistakes::SAMPLE_BYTES as u64).read_to_end(&mut start).map_err(unreadable)?;
    let mut file = bar.wrap_read(start.as_slice().chain(file));
    let (shape, order) = match (start.starts_with(npy::MAGIC), element) {
        (true, None) => {
            npy::read_header(&mut file).map(|(shape, order)| (Some(shape), order)).map_err(bad)?
        }
        (true, Some(_)) => {
            return Err(bad("has its own type and shape; leave out --type and --shape".into()));
        }
        (false, _) if let Some(command) = mistakes::compressor_of_npy(path) => {
            return Err(bad(format!(
                "is compressed; unpack it with `{command} -dc FILE | omr data put {name} -`"
            )));
        }
        (false, _) if path.extension().is_some_and(|ending| ending == "npy" || ending == "npz") => {
            return Err(bad("is not a .npy file; save one array with numpy.save()".into()));
        }
        (false, _) => {
            (element.zip(lengths).map(|(element, lengths)| Shape { element, lengths }), ByteOrder::Little)
        }
    };
    if let Some(element) = element.filter(|&element| mistakes::is_text_for(element, &start)) {
        let warning = bad(format!(
            "looks like text, but its bytes are stored as {element} without being parsed; convert it with \
             numpy.loadtxt() and numpy.save()"
        ));
        let _ = bar.suspend(|| writeln!(io::stderr(), "omr: warning: {warning}"));
    }

    store.prepare().await.map_err(|error| fault(name, error))?;
    let mut manifest = Manifest { version: store.latest_version(name).await? + 1, ..Manifest::default() };
    let mut uploads = Uploads::new(store.clone(), PACKS_AT_ONCE);
    let copied = async {
        let (mut bytes, mut buffer) = (0, Vec::new());
        loop {
            // Whole records are read, so the last may reach into the next pack.
            let kept = buffer.len();
            let wanted = PACK_BYTES.saturating_sub(kept).next_multiple_of(order.unit_bytes());
            (&mut file).take(wanted as u64).read_to_end(&mut buffer).map_err(unreadable)?;
            order.make_little(&mut buffer[kept..]);
            let taken = buffer.len().min(PACK_BYTES);
            if taken == 0 {
                break;
            }
            let blocks = (bytes / BLOCK_BYTES as u64..).zip(buffer[..taken].chunks(BLOCK_BYTES));
            let blocks: Vec<_> = blocks.filter(|(_, block)| !is_zero(block)).collect();
            let fill = |index: usize, block: &mut [u8]| {
                block[..blocks[index].1.len()].copy_from_slice(blocks[index].1);
                Ok(())
            };
            if !blocks.is_empty() {
                let pack = uploads.start(name, manifest.version, blocks.len(), fill).await?;
                manifest.extents.set_pack(blocks.iter().map(|(block, _)| *block), pack);
            }
            bytes += taken as u64;
            buffer.drain(..taken);
        }
        let element = element.unwrap_or(Element::BYTE);
        let shape = shape.unwrap_or_else(|| Shape { element, lengths: vec![bytes.div_ceil(element.bytes)] });
        if shape.bytes() != Some(bytes) {
            return Err(bad(format!(
                "has {bytes} bytes of data, which is not the size of {shape}; check that it is whole"
            )));
        }
        Ok(shape)
    };
    match (copied.await, uploads.finish().await) {
        (Ok(shape), Ok(())) => store.commit(name, &Manifest { shape: Some(shape), ..manifest }).await,
        (Err(reason), _) | (_, Err(reason)) => {
            store.discard(name, manifest.extents.iter().map(|(_, run)| run.pack)).await;
            Err(reason)
        }
    }
}

pub async fn get(
    store: &Store,
    name: &str,
    shape: &Shape,
    extents: &Extents,
    path: &Path,
) -> Result<(), Reason> {
    let unwritable = |error: io::Error| {
        fault(
            name,
            format_args!("{} cannot be written: {error}; check the path and the free space", path.display()),
        )
    };
    let target = std::fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let mut temporary = None;
    let mut file: Box<dyn Write> = if path == "-" {
        Box::new(io::stdout())
    } else if path.metadata().is_ok_and(|found| !found.is_file()) {
        Box::new(File::create(path).map_err(unwritable)?)
    } else {
        let mode = path.metadata().map_or(PermissionsExt::from_mode(0o666), |old| old.permissions());
        let made = tempfile::Builder::new().permissions(mode).tempfile_in(target.parent().unwrap_or(&target));
        Box::new(temporary.insert(made.map_err(unwritable)?).reopen().map_err(unwritable)?)
    };
    if path.extension().is_some_and(|ending| ending == "npy") {
        npy::write_header(shape, &mut file).map_err(unwritable)?;
    }
    let bytes = shape.bytes().unwrap_or(0);
    let (mut file, mut done) = (progress_bar(name, Some(bytes)).wrap_write(file), 0);
    let mut write_at = |offset: u64, block: &[u8]| {
        io::copy(&mut io::repeat(0).take(offset - done), &mut file)?;
        done = bytes.min(offset + block.len() as u64);
        file.write_all(&block[..(done - offset) as usize])
    };
    let read = async |(first, run)| {
        (first, joined(tokio::spawn(packs::read(store.clone(), name.into(), run))).await)
    };
    let mut runs = std::pin::pin!(stream::iter(extents.iter()).map(&read).buffered(PACKS_AT_ONCE));
    while let Some((first, blocks)) = runs.next().await {
        for (block, content) in (first..).zip(blocks?.iter()) {
            write_at(block * BLOCK_BYTES as u64, content).map_err(unwritable)?;
        }
    }
    write_at(bytes, &[]).and_then(|()| file.flush()).map_err(unwritable)?;
    temporary.map_or(Ok(()), |temporary| {
        temporary.persist(target).map(drop).map_err(|error| unwritable(error.error))
    })
}
