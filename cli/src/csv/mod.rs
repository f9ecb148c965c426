//! CSV, read without changing a value and written so that it reads back.
//!
//! A file is read twice. [`survey`] looks at every value to settle each column's type and spelling,
//! so that no late row can fail to fit. [`CsvFile::batches`] then builds the arrays.

mod arrays;
mod body;
mod dates;
mod evidence;
mod file;
mod layout;
mod numbers;
mod options;
mod rows;
mod tally;
mod writer;

pub(crate) use file::{CsvFile, Declared, survey};
pub(crate) use options::{CsvOptions, parse_separator};
pub(crate) use writer::{CsvStyle, CsvWriter};

/// The separators that are recognised without being named.
const SEPARATORS: [u8; 4] = *b",;\t|";
