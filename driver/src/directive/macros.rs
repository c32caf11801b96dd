//! The macros of a translation unit. Clang expands them in a directive after it has been translated.

use super::lexer::{self, Kind, Token};
use std::collections::{HashMap, HashSet};

/// Every replacement text that each macro ever had, with its parameter list.
#[derive(Default)]
pub struct Macros(HashMap<Vec<u8>, Vec<Definition>>);

struct Definition {
    takes_arguments: bool,
    text: String,
}

impl Macros {
    /// Records a `#define`, given the tokens that follow that word.
    pub fn define(&mut self, tokens: &[Token]) {
        if let [name, rest @ ..] = tokens {
            let takes_arguments = lexer::has_parameters(name, rest);
            self.0
                .entry(name.text.into())
                .or_default()
                .push(Definition { takes_arguments, text: lexer::spell(rest) });
        }
    }

    pub fn contains(&self, name: &Token) -> bool {
        self.0.contains_key(name.text)
    }

    /// Whether `accept` holds for `tokens` and for every text that they may expand to.
    pub fn all_expansions(&self, tokens: &[Token], accept: impl Fn(&[Token]) -> bool) -> bool {
        let words = |tokens: &[Token]| -> Vec<Vec<u8>> {
            tokens.iter().filter(|token| token.kind == Kind::Word).map(|token| token.text.into()).collect()
        };
        let mut pending = words(tokens);
        let mut seen = HashSet::new();
        while let Some(name) = pending.pop() {
            let Some(definitions) = self.0.get(&name).filter(|_| seen.insert(name)) else { continue };
            for definition in definitions {
                let tokens = lexer::tokenize(definition.text.as_bytes());
                let parameters = if definition.takes_arguments { lexer::closing(&tokens, 0) } else { None };
                let body = &tokens[parameters.map_or(0, |close| close + 1)..];
                if !accept(body) {
                    return false;
                }
                pending.extend(words(body));
            }
        }
        accept(tokens)
    }
}
