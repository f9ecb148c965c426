//! Refuses statements whose syntax tree would overflow the stack.
//!
//! The parser limits parentheses. But `a + b + c` and `UNION` make a level of the tree for each
//! term too, and even dropping a tree is recursive, so they are counted before there is one.

use anyhow::{Result, ensure};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

const MAX_TOKENS: usize = 10_000;
const MAX_SET_OPERATIONS: usize = 1_000;

/// What has been seen so far within one pair of brackets or one `CASE`, or outside all.
#[derive(Default)]
struct Level {
    /// Those of the current item of a list. Brackets count as one.
    tokens: usize,
    /// The greatest depth among that item's brackets.
    inner: usize,
    /// The greatest depth of any item.
    depth: usize,
}

pub(super) fn check(text: &str) -> Result<()> {
    use Keyword::{CASE, END, EXCEPT, INTERSECT, MINUS, UNION, WHEN};
    // The parser has the better message for text that cannot be split.
    let Ok(tokens) = Tokenizer::new(&GenericDialect, text).tokenize() else { return Ok(()) };
    let (mut level, mut outer, mut set_operations) = (Level::default(), Vec::new(), 0);
    for token in tokens {
        let keyword = if let Token::Word(word) = &token { Some(word.keyword) } else { None };
        match (token, keyword) {
            (Token::Whitespace(_), _) => {}
            (Token::SemiColon, _) => (level, set_operations) = (Level::default(), 0),
            (Token::Comma, _) | (_, Some(WHEN)) => (level.tokens, level.inner) = (0, 0),
            (_, Some(UNION | INTERSECT | EXCEPT | MINUS)) => {
                (level.tokens, level.inner, set_operations) = (0, 0, set_operations + 1);
            }
            (Token::LParen | Token::LBracket, _) | (_, Some(CASE)) => {
                outer.push(std::mem::take(&mut level));
            }
            (Token::RParen | Token::RBracket, _) | (_, Some(END)) => {
                let closed = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                (level.tokens, level.inner) = (level.tokens + 1, level.inner.max(closed.depth));
            }
            _ => level.tokens += 1,
        }
        level.depth = level.depth.max(level.tokens + level.inner);
        ensure!(
            level.depth <= MAX_TOKENS,
            "an expression has more than {MAX_TOKENS} words and signs in a row; use IN, or a table"
        );
        ensure!(
            set_operations <= MAX_SET_OPERATIONS,
            "a statement has more than {MAX_SET_OPERATIONS} of UNION, INTERSECT and EXCEPT"
        );
    }
    Ok(())
}
