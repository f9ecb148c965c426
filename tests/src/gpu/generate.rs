//! Tables and SQL, made at random.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use arrow::datatypes::DataType::*;
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::predicates::column;

/// A column of each kind, in a shape of its own. Sums of `x` are exact in any order.
pub(super) fn table(rows: usize, rng: &mut StdRng) -> RecordBatch {
    let types = [
        ("b", Boolean),
        ("i8", Int8),
        ("i32", Int32),
        ("i64", Int64),
        ("u16", UInt16),
        ("u64", UInt64),
        ("d", Decimal128(15, 2)),
        ("w", Decimal128(38, 10)),
        ("f32", Float32),
        ("f64", Float64),
        ("day", Date32),
        ("s", Utf8View),
        ("k", Dictionary(Box::new(Int32), Box::new(Utf8))),
    ];
    let mut columns = types.map(|(name, data_type)| (name, column(&data_type, rows, rng))).to_vec();
    let eighths =
        |_| rng.random_bool(0.9).then(|| f64::from(rng.random_range(-999..999)) / 8.0 + 0.5);
    columns.push(("x", Arc::new(Float64Array::from_iter((0..rows).map(eighths))) as ArrayRef));
    columns.push(("id", Arc::new(Int64Array::from_iter_values(0..rows as i64))));
    RecordBatch::try_from_iter(columns).unwrap()
}

pub(super) struct Generator<'a>(pub(super) &'a mut StdRng);

impl Generator<'_> {
    /// One of these, with each `{...}` replaced by an expression of that kind.
    fn expand(&mut self, templates: &[&str], depth: u32) -> String {
        let template = *templates.choose(self.0).unwrap();
        let parts = template.split(['{', '}']).enumerate().map(|(index, part)| match part {
            _ if index % 2 == 0 => part.to_owned(),
            "n" => self.0.random_range(-9..60).to_string(),
            kind => self.of_kind(kind, depth.saturating_sub(1)),
        });
        parts.collect()
    }

    fn of_kind(&mut self, kind: &str, depth: u32) -> String {
        let (leaves, nodes): (&[_], &[_]) = match kind {
            "op" => (&["+", "-", "*", "+", "-", "*", "/", "%"], &[]),
            "cmp" => (&["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"], &[]),
            "int" => (
                &["i8", "i32", "i64", "u16", "id", "i32", "({n})", "(day - DATE '1971-02-03')"],
                &[
                    "({int} {op} {int})",
                    "(-{int})",
                    "CAST({int} AS INT)",
                    "CASE WHEN {test} THEN {int} END",
                    "CASE WHEN i8 <> 0 THEN {int} / i8 ELSE {int} END",
                    "CASE i8 WHEN 1 THEN {int} WHEN 7 THEN 0 ELSE {int} END",
                ],
            ),
            "decimal" => (
                &["d", "d", "w", "CAST(({n}) AS DECIMAL(5, 1))", "CAST(u64 AS DECIMAL(20, 0))"],
                &[
                    "({decimal} {op} {decimal})",
                    "({decimal} {op} {int})",
                    "CAST({decimal} AS DECIMAL(30, 12))",
                    "CASE WHEN {test} THEN {decimal} ELSE {decimal} END",
                ],
            ),
            "float" => (
                &["f32", "f64", "x", "CAST(({n}) AS DOUBLE)"],
                &[
                    "({float} + {float})",
                    "({float} * {float} - {float})",
                    "({float} / {float})",
                    "(-{float})",
                    "CAST({int} AS REAL)",
                    "CAST({decimal} AS DOUBLE)",
                    "(f32 * f32)",
                ],
            ),
            "date" => (
                &["day", "day", "DATE '1970-01-31'"],
                &["({date} + INTERVAL '{n} months')", "({date} - INTERVAL '1 year {n} days')"],
            ),
            _ => (
                &[
                    "b",
                    "i32 < {n}",
                    "d >= {n}",
                    "u64 > 7",
                    "f32 {cmp} 0",
                    "s LIKE 'é%'",
                    "k IS NULL",
                    "s IS NOT NULL",
                    "k IN ('', 'é3', 'é4', NULL)",
                    "length(s) > 3",
                    "i64 NOT IN (7, 1, 2, 3, {n})",
                    "i8 IN (0, 1, 2, {n}, NULL)",
                ],
                &[
                    "({int} {cmp} {int})",
                    "({decimal} {cmp} {decimal})",
                    "({float} {cmp} {float})",
                    "({date} {cmp} {date})",
                    "({int} BETWEEN {n} AND {int})",
                    "({int} IS NULL)",
                    "({test} AND {test})",
                    "({test} OR {test})",
                    "(NOT {test})",
                ],
            ),
        };
        let goes_on = depth > 0 && !nodes.is_empty() && self.0.random_bool(0.7);
        let expr = self.expand(if goes_on { nodes } else { leaves }, depth);
        if kind == "test" { format!("({expr})") } else { expr }
    }

    fn several(&mut self, templates: &[&str], most: usize) -> Vec<String> {
        (0..self.0.random_range(1..=most)).map(|_| self.expand(templates, 3)).collect()
    }

    /// Its rows are sorted, so that an answer can be compared as text.
    pub(super) fn query(&mut self) -> String {
        let filter = self.expand(&["{test}", "{test}", "{test} OR {test}", "id >= {n}"], 3);
        if self.0.random_ratio(1, 4) {
            return format!(
                "SELECT id, s, k, d + 1, f32, b FROM t WHERE ({filter}) AND id % 5 = 1 ORDER BY id"
            );
        }
        let aggregates = [
            "count(*)",
            "count({int})",
            "count(k)",
            "sum({int})",
            "sum(u64)",
            "sum({decimal})",
            "sum(x)",
            "avg(x)",
            "avg(i8)",
            "avg(d)",
            "avg(w)",
            "min({int})",
            "max({decimal})",
            "min({date})",
            "max(x)",
            "min(x)",
            "max(b)",
            "sum({int}) FILTER (WHERE {test})",
        ];
        let keys =
            ["s", "k", "b", "i8", "u64", "d", "{date}", "{int}", "{test}", "left(s, 1)", "id / 3"];
        let keys = if self.0.random_bool(0.6) { self.several(&keys, 2) } else { Vec::new() };
        let numbers = Vec::from_iter((1..=keys.len()).map(|number| number.to_string())).join(", ");
        let groups = if keys.is_empty() {
            String::new()
        } else {
            format!("GROUP BY {numbers} ORDER BY {numbers}")
        };
        let outputs = keys.into_iter().chain(self.several(&aggregates, 3)).enumerate();
        let outputs =
            Vec::from_iter(outputs.map(|(number, output)| format!("{output} AS c{number}")));
        format!("SELECT {} FROM t WHERE {filter} {groups}", outputs.join(", "))
    }
}
