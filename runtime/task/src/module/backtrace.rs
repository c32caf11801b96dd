//! Names the user's lines on the stack of a task that crashes.

use std::borrow::Cow;
use std::error::Error;
use std::ffi::{CStr, c_void};
use std::fmt::Write as _;
use std::sync::Mutex;

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};
use object::{Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget};
use omr_support::lock;

use crate::module::elf::{Addresses, Elf};

const DEEPEST_STACK: usize = 256;
const MOST_SHOWN_FRAMES: usize = 40;
const OUTLINED: &str = ".omp_outlined";

/// A loaded module that was built with -g.
struct Module {
    object: Vec<u8>,
    code: std::ops::Range<usize>,
    symbols: Addresses,
}

static MODULES: Mutex<Vec<Module>> = Mutex::new(Vec::new());

pub(crate) fn remember(object: &[u8], code: std::ops::Range<usize>, symbols: Addresses) {
    if Elf::parse(object).is_ok_and(|file| file.section_by_name(SectionId::DebugLine.name()).is_some()) {
        lock(&MODULES).push(Module { object: object.to_vec(), code, symbols });
    }
}

/// A crash may have left a lock held that the backtrace needs, so the process ends this long after it.
pub const PATIENCE_SECONDS: u32 = 5;

/// As [`describe`], for the handler of a crash.
pub fn describe_crash(faulted_at: u64) -> String {
    // SAFETY: neither call takes a pointer.
    unsafe {
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::alarm(PATIENCE_SECONDS);
    }
    describe(Some(faulted_at))
}

pub fn has_lines() -> bool {
    !lock(&MODULES).is_empty()
}

/// This thread's backtrace, with a line break before each frame. It starts at the instruction that faulted, if one is
/// given. It is empty unless a module with line tables is on the stack.
pub fn describe(faulted_at: Option<u64>) -> String {
    let mut stack = [std::ptr::null_mut::<c_void>(); DEEPEST_STACK];
    // SAFETY: the buffer has room for so many.
    let depth = unsafe { libc::backtrace(stack.as_mut_ptr(), DEEPEST_STACK as i32) } as usize;
    let stack: Vec<usize> = stack[..depth].iter().map(|&address| address as usize).collect();
    let modules = lock(&MODULES);
    let module_of = |address: usize| modules.iter().find(|module| module.code.contains(&address));
    let is_users = |&address: &usize| module_of(address).is_some();
    let faulted = stack.iter().position(|&address| Some(address as u64) == faulted_at);
    let Some((first, last)) =
        faulted.or(stack.iter().position(is_users)).zip(stack.iter().rposition(is_users))
    else {
        return String::new();
    };
    let mut frames = Vec::new();
    for index in (first..=last).take(MOST_SHOWN_FRAMES) {
        // Except for the fault's, these are return addresses, which may belong to the next line.
        let address = stack[index] - usize::from(faulted != Some(index));
        match module_of(address) {
            Some(module) => frames.extend(module.frames_at(address).unwrap_or_default()),
            None => frames.extend(library_frame(address)),
        }
    }
    // Clang wraps the region's body in a second function.
    frames.dedup_by(|outer, inner| outer.0.contains(OUTLINED) && inner.0.contains(OUTLINED));
    let mut text = String::new();
    for (number, (function, place)) in frames.iter().enumerate() {
        let name = function.split_once(OUTLINED).map_or(function.as_str(), |_| "the region");
        let _ = write!(text, "\n  #{number} {name} at {place}");
    }
    text
}

/// A function and its place.
type Frame = (String, String);

/// OpenMR's own frames, which are in no shared library, are left out.
fn library_frame(address: usize) -> Option<Frame> {
    let look_up = |address: usize| {
        // SAFETY: `dladdr` fills in the structure, with names that last as long as their library.
        unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            let text = |name: *const libc::c_char| {
                (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
            };
            (libc::dladdr(address as *const c_void, &mut found) != 0)
                .then(|| (text(found.dli_sname), text(found.dli_fname)))
        }
    };
    let ((name, file), (_, own_file)) = (look_up(address)?, look_up(library_frame as *const () as usize)?);
    Some((
        name.unwrap_or_else(|| "a library function".into()),
        file.filter(|file| Some(file) != own_file.as_ref())?,
    ))
}

impl Module {
    /// The innermost of the inlined functions comes first.
    fn frames_at(&self, address: usize) -> Result<Vec<Frame>, Box<dyn Error>> {
        let file = Elf::parse(&self.object)?;
        let sections = addr2line::gimli::DwarfSections::load(|id| self.relocated(&file, id.name()))?;
        let dwarf: Dwarf<_> = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
        let context = addr2line::Context::from_dwarf(dwarf)?;
        let (mut found, mut frames) = (context.find_frames(address as u64).skip_all_loads()?, Vec::new());
        while let Some(frame) = found.next()? {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            let name = name.unwrap_or_else(|| self.symbol_at(&file, address));
            let (file, line) = frame.location.map(|place| (place.file, place.line)).unwrap_or_default();
            match (file, line.filter(|&line| line > 0)) {
                _ if name.starts_with("omr.") => {}
                (Some(file), Some(line)) => frames.push((name.into(), format!("{file}:{line}"))),
                (file, _) => frames.push((name.into(), file.unwrap_or("an unknown place").into())),
            }
        }
        Ok(frames)
    }

    /// Line tables name only the functions that have others inlined.
    fn symbol_at<'a>(&self, file: &Elf<'a>, address: usize) -> Cow<'a, str> {
        let covers = |symbol: &object::read::elf::ElfSymbol64<'a, '_>| {
            self.symbols
                .get(&symbol.index())
                .is_some_and(|&start| (start..start + symbol.size() as usize).contains(&address))
        };
        let name = file.symbols().find(covers).and_then(|symbol| symbol.name().ok()).unwrap_or("a function");
        // A static's name has its file's hash after a dot.
        let is_users = !name.starts_with("omr.") && !name.contains(OUTLINED);
        addr2line::demangle_auto(name.split('.').next().filter(|_| is_users).unwrap_or(name).into(), None)
    }

    /// Returns a debug section with its relocations applied. A symbol in a section that is not loaded counts as zero,
    /// which leaves an offset into that section.
    fn relocated(&self, file: &Elf<'_>, name: &str) -> Result<Vec<u8>, Box<dyn Error>> {
        let Some(section) = file.section_by_name(name) else { return Ok(Vec::new()) };
        let mut bytes = section.data()?.to_vec();
        for (offset, relocation) in section.relocations() {
            if let (RelocationKind::Absolute, RelocationTarget::Symbol(symbol)) =
                (relocation.kind(), relocation.target())
            {
                let value =
                    (*self.symbols.get(&symbol).unwrap_or(&0) as i64).wrapping_add(relocation.addend());
                let place = bytes.iter_mut().skip(offset as usize).take(usize::from(relocation.size() / 8));
                place.zip(value.to_le_bytes()).for_each(|(byte, new)| *byte = new);
            }
        }
        Ok(bytes)
    }
}
