//! What a `printf` format does with its arguments. The pass reads constant formats, and the runtime the others.

/// One argument's use.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Argument {
    /// An integer or a pointer, whose own value is printed.
    Word,
    Double,
    LongDouble,
    Text(Precision),
    WideText,
    /// `%n`, which writes how much has been printed.
    Count,
}

/// The most that is read of a text.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Precision {
    Unlimited,
    Fixed(u64),
    /// The previous argument gives the precision, as in `%.*s`.
    Previous,
}

/// How the format uses each argument, in order. `None` if it numbers its arguments, or is cut short.
pub fn arguments(format: &[u8]) -> Option<Vec<Argument>> {
    let (mut all, mut rest) = (Vec::new(), format);
    while let Some(start) = rest.iter().position(|&letter| letter == b'%') {
        let after = &rest[start + 1..];
        let end = after.iter().position(|letter| !b"#0123456789 +-'.*IhlLqjzZt".contains(letter))?;
        let details = str::from_utf8(&after[..end]).ok()?;
        rest = &after[end + 1..];
        all.extend(details.matches('*').map(|_| Argument::Word));
        all.push(match after[end] {
            b'%' | b'm' => continue,
            b'$' => return None,
            b'n' => Argument::Count,
            b'S' => Argument::WideText,
            b's' if details.contains('l') => Argument::WideText,
            b's' => Argument::Text(match details.split_once('.') {
                None => Precision::Unlimited,
                Some((_, "*")) => Precision::Previous,
                Some((_, digits)) => Precision::Fixed(digits.parse().unwrap_or(0)),
            }),
            real if !b"aAeEfFgG".contains(&real) => Argument::Word,
            _ if details.contains(['L', 'q']) || details.ends_with("ll") => Argument::LongDouble,
            _ => Argument::Double,
        });
    }
    Some(all)
}

#[cfg(test)]
mod tests {
    use super::Argument::*;
    use super::Precision::*;
    use super::*;

    #[test]
    fn a_format_says_what_each_argument_is() {
        let wanted = vec![Word, Text(Unlimited), Word, Text(Previous), Text(Fixed(8)), Word];
        assert_eq!(arguments(b"%ld%% %-9s %.*s %.8s %p"), Some(wanted));
        assert_eq!(arguments(b"%lf%Lg%ls%hn%m"), Some(vec![Double, LongDouble, WideText, Count]));
        assert_eq!([arguments(b"%2$s"), arguments(b"%")], [None, None]);
    }
}
