//! Whether a line of a file stands in a function, as far as its braces tell.

use super::lexer::{self, Token};

#[derive(Default)]
pub struct Scope {
    /// For each open brace, whether it is a namespace's or that of `extern "C"`.
    braces: Vec<bool>,
    /// As they were at each open `#if`. Its branches often open the same brace.
    conditionals: Vec<Vec<bool>>,
    /// What the next brace will be.
    opens_namespace: bool,
}

impl Scope {
    pub fn pass(&mut self, line: &[Token]) {
        match lexer::after_hash(line).map(|rest| rest.first().map_or(&b""[..], |word| word.text)) {
            Some(b"if" | b"ifdef" | b"ifndef") => self.conditionals.push(self.braces.clone()),
            Some(b"else" | b"elif" | b"elifdef" | b"elifndef") => {
                self.conditionals.last().into_iter().for_each(|before| self.braces.clone_from(before))
            }
            Some(b"endif") => drop(self.conditionals.pop()),
            Some(_) => {}
            None => line.iter().for_each(|token| self.pass_token(token)),
        }
    }

    fn pass_token(&mut self, token: &Token) {
        match token.text {
            b"namespace" | b"\"C\"" | b"\"C++\"" => self.opens_namespace = true,
            b"{" => self.braces.push(std::mem::take(&mut self.opens_namespace)),
            b"}" => self.braces.truncate(self.braces.len().saturating_sub(1)),
            b";" | b"(" | b")" => self.opens_namespace = false,
            _ => {}
        }
    }

    pub fn is_in_function(&self) -> bool {
        self.braces.contains(&false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_opens_no_namespace() {
        for (text, is_function) in [
            ("void f(char *namespace) {", true),
            ("void f(char *s = \"C\") {", true),
            ("extern \"C\" {", false),
        ] {
            let mut scope = Scope::default();
            scope.pass(&lexer::tokenize(text.as_bytes()));
            assert_eq!(scope.is_in_function(), is_function, "{text}");
        }
    }
}
