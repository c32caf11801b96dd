//! How far a library function reads through each of its pointers, for the accesses that must be watched.

use omr_format::library::{self, is_listed};

use crate::llvm::Value;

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
            // The comparison's own accesses are watched where it makes them.
            "bsearch" | "qsort_r" => Self::Fixed(0),
            "_ZSt11_Hash_bytesPKvmm" => Self::Counted(1),
            "nanosleep" => Self::Fixed(16),
            "__dynamic_cast" => Self::Fixed(8),
            _ if is_listed("ato? atoll strto* __isoc23_strto*", &name) && name != "strtok_r" => Self::Number,
            _ if is_listed(TEXT_READERS, &name) => Self::Text,
            _ if is_listed("_ZSt16__ostream_insertIc* _ZNSo5writeEPKcl", &name) && position == 1 => {
                Self::Counted(2)
            }
            // These follow the links of other nodes too, which only a library call changes, and that cannot be deferred.
            _ if is_listed("_ZSt18_Rb_tree_increment* _ZSt18_Rb_tree_decrement*", &name) => Self::Fixed(32),
            _ if name.contains("printf") => Self::printed(call, &name, position),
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
        !(position == 0 && library::takes_stream(&name)
            || is_listed("__cxa_* _ZNKSt5ctype* _ZSt9terminatev", &name))
    }

    /// Goes by the format, which is the last fixed argument.
    fn printed(call: Value, name: &str, position: usize) -> Self {
        let takes_list = name.trim_start_matches('_').starts_with('v');
        let fixed = call.callee().map_or(0, |callee| callee.parameters().len());
        let Some(format) = fixed.checked_sub(1 + usize::from(takes_list)) else { return Self::Everything };
        if position <= format {
            return Self::Text;
        }
        match call.operand(format).text() {
            Some(text)
                if takes_list
                    && conversions(&text, 0)
                        .is_some_and(|all| all.iter().all(|each| *each == Self::Fixed(0))) =>
            {
                Self::Fixed(24)
            }
            Some(text) if !takes_list => conversions(&text, fixed)
                .and_then(|all| all.get(position - fixed).copied())
                .unwrap_or(Self::Everything),
            _ => Self::Everything,
        }
    }

    /// Goes by the parameters at the end of a mangled name.
    fn by_string_member(call: Value, name: &str, position: usize) -> Option<Self> {
        let is_operator = library::matches("_ZStlsIcSt11char_traitsIcESaIcEERSt13basic_ostream*", name);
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

/// How a format reads through each argument that it takes, of which the first is at `position`.
fn conversions(format: &str, position: usize) -> Option<Vec<Reading>> {
    let (mut all, mut rest) = (Vec::new(), format);
    while let Some((_, after)) = rest.split_once('%') {
        let end = after.find(|letter: char| !"#0123456789 +-'.*hlLqjzt".contains(letter))?;
        let (details, conversion) = (&after[..end], after[end..].chars().next()?);
        rest = &after[end + conversion.len_utf8()..];
        all.extend(details.matches('*').map(|_| Reading::Fixed(0)));
        let precision = details.split_once('.').map(|(_, precision)| precision);
        all.extend(match (conversion, precision) {
            ('%' | 'm', _) => None,
            // Numbered arguments, wide strings and `%n`.
            ('$' | 'S' | 'n', _) => return None,
            ('s', _) if details.contains('l') => return None,
            ('s', None) => Some(Reading::Text),
            ('s', Some("*")) => Some(Reading::TextUpTo(position + all.len() - 1)),
            ('s', Some(digits)) => Some(Reading::TextUpToFixed(digits.parse().unwrap_or(0))),
            _ => Some(Reading::Fixed(0)),
        });
    }
    Some(all)
}

#[cfg(test)]
mod tests {
    use super::Reading::*;
    use super::*;

    #[test]
    fn a_format_says_how_far_each_argument_is_read() {
        let wanted = vec![Fixed(0), Text, Fixed(0), TextUpTo(3), TextUpToFixed(8), Fixed(0)];
        assert_eq!(conversions("%ld%% %-9s %.*s %.8s %p", 1), Some(wanted));
        assert_eq!(["%2$s", "%ls", "%n", "%"].map(|format| conversions(format, 1)), [None, None, None, None]);
    }
}
