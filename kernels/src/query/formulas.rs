//! Writes a kernel that computes expressions on decoded columns, a thread for each row.

use std::fmt::Write;

use arrow_schema::DataType;

use super::emit::Emitter;
use super::{Comparison, Expr, Function, Kind, Operator};
use crate::{Error, Result};

/// The inputs of a kernel, and its outputs, as in `cuda/relational/formulas.cuh`.
pub(crate) const MAX_VECTORS: usize = 32;

/// Some expressions, and the source of their kernel. That depends on neither constants nor encodings.
#[derive(Debug)]
pub struct Formulas {
    pub(crate) source: String,
    /// The positions of the columns that it reads.
    pub(crate) inputs: Vec<usize>,
    /// Those of its results.
    pub(crate) types: Vec<DataType>,
    pub(crate) literals: Vec<i128>,
    pub(crate) lists: Vec<i128>,
    pub(crate) texts: Vec<u8>,
    pub(crate) makes_nulls: bool,
}

impl Formulas {
    /// Each of `columns` is a position in the input and its type, and an [`Expr::Column`] numbers
    /// those. An integer result must fit the type that it is given.
    pub fn new(columns: &[(usize, DataType)], results: &[(Expr, DataType)]) -> Result<Self> {
        let types = Vec::from_iter(columns.iter().map(|(_, data_type)| data_type.clone()));
        let mut emitter = Emitter::new(&types, None);
        emitter.reads_vectors = true;
        for (number, (expr, data_type)) in results.iter().enumerate() {
            let unknown = || Error::Unsupported(format!("a kernel cannot give {data_type}"));
            let value =
                emitter.of_kind(expr, Kind::of_vector(data_type).ok_or_else(unknown)?)?.name;
            let write = match data_type {
                DataType::Float32 => "write_single".into(),
                DataType::Float64 => "write<double>".into(),
                _ => format!("write<{}>", stored_type(data_type)),
            };
            emitter
                .line(format_args!("bad |= {write}(arguments.outputs[{number}], row, {value});"));
        }
        let Emitter { body, inputs, literals, lists, texts, makes_nulls, .. } = emitter;
        if inputs.len().max(results.len()) > MAX_VECTORS {
            return Err(Error::Unsupported(format!(
                "a kernel reads or gives at most {MAX_VECTORS} columns"
            )));
        }
        let mut reads = String::new();
        for (n, (input, _)) in inputs.iter().enumerate() {
            let read = match &*stored_type(&types[input.column]) {
                "Text" => "read_text".into(),
                stored => format!("read<{stored}>"),
            };
            writeln!(reads, "      const auto in{n} = {read}(arguments.inputs[{n}], row);")
                .expect("it is text");
        }
        let source = format!(
            r#"#include "relational/formulas.cuh"

namespace fletch {{
FLETCH_KERNEL(ROW_THREADS, 4) formulas(const Formulas arguments) {{
  if (thread_row() < arguments.rows) {{
      const u32 row = thread_row();
      bool bad = false;
{reads}{body}      if (bad) *arguments.inexact = 1;
  }}
}}
}}  // namespace fletch
"#
        );
        Ok(Self {
            source,
            inputs: inputs.iter().map(|(input, _)| columns[input.column].0).collect(),
            types: results.iter().map(|(_, data_type)| data_type.clone()).collect(),
            literals,
            lists,
            texts,
            makes_nulls,
        })
    }
}

/// The C++ type that holds a value's bits. The type must have a kind.
fn stored_type(data_type: &DataType) -> String {
    match (data_type, data_type.primitive_width()) {
        (DataType::Boolean, _) => "bool".into(),
        (_, Some(size)) => format!("u{}", 8 * size),
        (_, None) => "Text".into(),
    }
}

/// The name and the source of a kernel that uses the operators which only formulas have.
pub(super) fn sample() -> (String, String) {
    use Expr::*;
    let columns = [(0, DataType::Utf8), (1, DataType::Decimal128(38, 0)), (2, DataType::Float32)];
    let [name, amount, weight] = [0, 1, 2].map(|column| move || Box::new(Column(column)));
    let initial = || Box::new(Substring(name(), 0, 1));
    let month = Apply(
        Function::MonthNumber,
        FloorDivide(Steps(amount(), [(0, 1)].into()).into(), 86_400).into(),
    );
    let results = [
        (
            If(Like(name(), "a%".into()).into(), initial(), Text("other".into()).into()),
            DataType::Utf8,
        ),
        (Compare(Comparison::Less, name(), initial()), DataType::Boolean),
        (
            Arithmetic(Operator::Divide, amount(), Apply(Function::Length, name()).into()),
            columns[1].1.clone(),
        ),
        (Apply(Function::FirstDay, month.into()), DataType::Date32),
        (Apply(Function::WholePart, weight()), columns[1].1.clone()),
        (
            ToSingle(Apply(Function::Round, Apply(Function::SquareRoot, weight()).into()).into()),
            DataType::Float32,
        ),
    ];
    ("formulas".into(), Formulas::new(&columns, &results).expect("these formulas are sound").source)
}
