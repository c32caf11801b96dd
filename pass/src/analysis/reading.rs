//! How far a library function reads through each of its pointers, for the accesses that must be watched.

use omr_libcalls::files::{self, Subject};
use omr_libcalls::is_listed;
use omr_libcalls::printf::{Argument, Precision};

use super::formatting::Formatting;
use crate::llvm::{Opcode, Value};

/// Each starts at the argument itself. Numbers are the positions of other arguments.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reading {
    Fixed(u64),
    Counted(usize),
    /// The product of two arguments.
    Elements(usize, usize),
    /// A C string, which may be null.
    Text,
    /// The same, but at most as many bytes as an argument says, or as a constant does.
    TextUpTo(usize),
    TextUpToFixed(u64),
    /// The characters that could be part of a number.
    Number,
    /// A `std::string`, with the characters that it points to.
    String,
    /// The texts in a `va_list`, by the format that is this argument.
    Arguments(usize),
    /// Not known, so any memory at all.
    Everything,
}

const STRING_MEMBERS: &str = "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE";
const CONSTANT_STRING_MEMBERS: &str = "_ZNKSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE";
const TEXT_READERS: &str = "strlen strcmp strcasecmp strcoll strchr strchrnul strrchr strstr strcasestr strspn strcspn \
    strpbrk strdup strcpy stpcpy strcat __strcpy_chk __strcat_chk puts fputs fputs_unlocked perror getenv secure_getenv \
    sscanf __isoc99_sscanf __isoc23_sscanf __assert_fail _ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc \
    _ZSt??__throw_* _ZSt21__glibcxx_assert_fail*";

impl Reading {
    /// `position` is that of a pointer which the call only reads through.
    pub fn of(call: Value, position: usize) -> Self {
        let (name, count) = (call.callee_name(), call.arguments().len());
        let reading = match name.as_str() {
            _ if !Self::follows(call, position) => Self::Fixed(0),
            "memcmp" | "bcmp" | "memchr" | "memrchr" | "memcpy" | "memmove" | "mempcpy" | "__memcpy_chk"
            | "__memmove_chk" => Self::Counted(2),
            "memmem" => Self::Counted(position + 1),
            "strncmp" | "strncasecmp" | "strncpy" | "stpncpy" | "strncat" | "__strncpy_chk" => {
                Self::TextUpTo(2)
            }
            "strnlen" | "strndup" => Self::TextUpTo(1),
            "fwrite" | "fwrite_unlocked" => Self::Elements(1, 2),
            "bsearch" if position == 1 => Self::Elements(2, 3),
            "bsearch" => Self::by_comparison(call, 4),
            "qsort_r" => Self::by_comparison(call, 3),
            "_ZSt11_Hash_bytesPKvmm" => Self::Counted(1),
            "write" | "pwrite" | "pwrite64" => Self::Counted(2),
            "localtime_r" | "gmtime_r" => Self::Fixed(8),
            "strftime" if position == 3 => Self::Fixed(56),
            "strftime" | "fdopen" => Self::Text,
            _ if name.ends_with("fscanf") => Self::Text,
            _ if files::subject(&name) == Some(Subject::String(position)) => Self::String,
            _ if matches!(files::subject(&name), Some(Subject::Path(_))) => Self::Text,
            "nanosleep" => Self::Fixed(16),
            "__dynamic_cast" => Self::Fixed(8),
            _ if is_listed("ato? atoll strto* __isoc23_strto*", &name) && name != "strtok_r" => Self::Number,
            _ if is_listed(TEXT_READERS, &name) => Self::Text,
            _ if is_listed("_ZSt16__ostream_insertIc* _ZNSo5writeEPKcl", &name) && position == 1 => {
                Self::Counted(2)
            }
            // These follow the links of other nodes too. A replay that changes those counts as changing all above them.
            _ if is_listed("_ZSt18_Rb_tree_increment* _ZSt18_Rb_tree_decrement*", &name) => Self::Fixed(32),
            _ if name.contains("printf") => Self::printed(call, position).unwrap_or(Self::Everything),
            _ => Self::by_string_member(call, &name, position).unwrap_or(Self::Everything),
        };
        match reading {
            Self::Counted(last) | Self::TextUpTo(last) | Self::Elements(_, last) if last >= count => {
                Self::Everything
            }
            _ => reading,
        }
    }

    /// Whether the argument is data at all, and not a stream or something of the library's own.
    pub fn follows(call: Value, position: usize) -> bool {
        let name = call.callee_name();
        !(position == 0 && omr_libcalls::takes_stream(&name)
            || is_listed("__cxa_* _ZNKSt5ctype* _ZSt9terminatev", &name))
    }

    /// Of a key or a context, which only the comparison at `position` follows.
    fn by_comparison(call: Value, position: usize) -> Self {
        match call.arguments().get(position).filter(|comparison| comparison.is_function()) {
            // Its own accesses are watched where it makes them.
            Some(comparison) if !comparison.is_declaration() => Self::Fixed(0),
            Some(comparison) if is_listed(TEXT_READERS, &comparison.name()) => Self::Text,
            _ => Self::Everything,
        }
    }

    fn printed(call: Value, position: usize) -> Option<Self> {
        let formatting = Formatting::of(call, call.callee()?)?;
        let Some(index) = position.checked_sub(formatting.format + 1) else { return Some(Self::Text) };
        if formatting.takes_list {
            return Some(Self::Arguments(formatting.format));
        }
        Some(match formatting.arguments()?.get(index)? {
            Argument::Text(Precision::Unlimited) => Self::Text,
            Argument::Text(Precision::Fixed(bytes)) => Self::TextUpToFixed(*bytes),
            Argument::Text(Precision::Previous) => Self::TextUpTo(position - 1),
            Argument::WideText => Self::Everything,
            _ => Self::Fixed(0),
        })
    }

    /// Goes by the parameters at the end of a mangled name.
    fn by_string_member(call: Value, name: &str, position: usize) -> Option<Self> {
        let is_operator = omr_libcalls::matches("_ZStlsIcSt11char_traitsIcESaIcEERSt13basic_ostream*", name);
        if is_operator {
            return (position == 1).then_some(Self::String);
        }
        let member = name.strip_prefix(STRING_MEMBERS).or(name.strip_prefix(CONSTANT_STRING_MEMBERS))?;
        let is_this = position == usize::from(call.returns_through(0));
        Some(match member.split_once("PKc").map(|(_, after)| after) {
            _ if is_this => Self::String,
            // An allocator has no state.
            Some("RKS3_") if position == 2 => Self::Fixed(0),
            Some("" | "RKS3_") => Self::Text,
            Some("m") if !member.contains("find") => Self::Counted(position + 1),
            Some("m") => Self::Text,
            Some("mm") => Self::Counted(position + 2),
            None if member.contains("RKS4_") && !member.contains("RKS3_") => Self::String,
            _ => return None,
        })
    }
}

/// Whether an instruction is a library call that uses a buffer as a C string, and no byte after that.
pub fn stops_at_end_of_text(call: Value, buffer: Value) -> bool {
    let is_text = |position: usize| {
        matches!(
            Reading::of(call, position),
            Reading::Text | Reading::TextUpTo(_) | Reading::TextUpToFixed(_) | Reading::Number
        )
    };
    let positions = || call.arguments().into_iter().enumerate().filter(|&(_, argument)| argument == buffer);
    call.callee().is_some_and(Value::is_declaration)
        && !buffer.is(Opcode::LLVMGetElementPtr)
        && positions().next().is_some()
        && positions().all(|(position, _)| is_text(position))
}
