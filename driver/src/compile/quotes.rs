//! Puts the user's own directives back into the lines that clang's messages quote.

const TAB_STOP: usize = 8;

/// Each file is its original text, then its translation.
pub fn restore(messages: &[u8], files: &[(Vec<u8>, &[u8])]) -> Vec<u8> {
    let restored = |line: &[u8]| {
        let plain = anstream::adapter::strip_str(&String::from_utf8_lossy(line)).to_string();
        let (margin, quoted) = plain.split_once(" | ")?;
        let index = margin.trim().parse::<usize>().ok()?.checked_sub(1)?;
        let shown = |text: &[u8]| text.split(|&byte| byte == b'\n').nth(index).map(as_shown);
        let (original, translated) =
            files.iter().find(|(_, text)| shown(text).as_deref() == Some(quoted.trim_end()))?;
        let original = shown(original).filter(|original| Some(original) != shown(translated).as_ref())?;
        Some(format!("{margin} | {original}\n").into_bytes())
    };
    messages
        .split_inclusive(|&byte| byte == b'\n')
        .flat_map(|line| restored(line).unwrap_or_else(|| line.into()))
        .collect()
}

fn as_shown(line: &[u8]) -> String {
    let mut shown = String::new();
    for (index, part) in String::from_utf8_lossy(line).trim_end().split('\t').enumerate() {
        let padding = if index == 0 { 0 } else { TAB_STOP - shown.chars().count() % TAB_STOP };
        shown.extend(std::iter::repeat_n(' ', padding).chain(part.chars()));
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_translated_line_changes() {
        let files = [(
            b"int a;\r\n\t#pragma omp mapreduce\r\n".to_vec(),
            &b"int a;\r\n\t#pragma omp parallel x\r\n"[..],
        )];
        let said = "  1 | \x1b[0;34mint\x1b[0m a;\n  2 |         #pragma omp parallel \x1b[0;32mx\x1b[0m\n    | ^\n  2 | other\n";
        let wanted =
            "  1 | \x1b[0;34mint\x1b[0m a;\n  2 |         #pragma omp mapreduce\n    | ^\n  2 | other\n";
        assert_eq!(restore(said.as_bytes(), &files), wanted.as_bytes());
    }
}
