//! Whether a line stands within the statement of an earlier `parallel`, as far as its brackets tell. `-fomr-all` leaves those alone.
//!
//! A wrong answer costs no more than speed, since a tagged region does what an untagged one would.

use super::lexer::{self, Token};

#[derive(Default)]
pub struct Nesting {
    /// A `parallel` has come, and its statement has not ended.
    is_open: bool,
    /// That statement has begun. Before that, another directive is an alternative under `#if`.
    has_begun: bool,
    brackets: usize,
}

impl Nesting {
    pub fn is_outermost(&self) -> bool {
        !(self.is_open && self.has_begun)
    }

    /// Call for each line, after asking about it.
    pub fn pass(&mut self, line: &[Token]) {
        match lexer::after_hash(line) {
            Some([pragma, omp, name, ..]) if pragma.is("pragma") && omp.is("omp") && !self.is_open => {
                self.is_open = name.is("parallel")
                    || name.is("mapreduce") && !line.get(4).is_some_and(|word| word.is("data"));
            }
            Some(_) => {}
            None => line.iter().for_each(|token| self.pass_token(token)),
        }
    }

    fn pass_token(&mut self, token: &Token) {
        self.has_begun = self.is_open;
        match token.text {
            b"{" | b"(" if self.is_open => self.brackets += 1,
            b"}" | b")" => self.brackets = self.brackets.saturating_sub(1),
            _ => {}
        }
        if self.brackets == 0 && token.is_any(&[";", "}"]) {
            *self = Self::default();
        }
    }
}
