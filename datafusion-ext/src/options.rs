//! The `OPTIONS (...)` of `CREATE EXTERNAL TABLE` and `COPY TO`.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::str::FromStr;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use fletch_codec::{Encoding, WriteOptions};

#[derive(Debug, Clone)]
pub(crate) struct Options {
    pub(crate) pushdown_filters: bool,
    row_group_rows: Option<usize>,
    /// By column name, which DataFusion's parser has put in lower case.
    encodings: BTreeMap<String, Encoding>,
}

impl Default for Options {
    fn default() -> Self {
        Self { pushdown_filters: true, row_group_rows: None, encodings: BTreeMap::new() }
    }
}

impl Options {
    pub(crate) fn parse(pairs: &HashMap<String, String>) -> Result<Self> {
        let mut options = Self::default();
        for (key, value) in pairs {
            // The parser adds this prefix only to keys with no dot, and a column's name may have one.
            let key = key.strip_prefix("format.").unwrap_or(key);
            if let Some(column) = key.strip_prefix("encoding::") {
                options.encodings.insert(column.to_owned(), parse(key, value)?);
                continue;
            }
            match key {
                "pushdown_filters" => options.pushdown_filters = parse(key, &value.to_lowercase())?,
                "row_group_rows" => options.row_group_rows = Some(parse(key, value)?),
                // DataFusion reads these itself.
                "single_file_output" | "execution.keep_partition_by_columns" => {}
                _ => {
                    return plan_err!(
                        "Fletch has no option {key:?}; it has encoding::COLUMN, row_group_rows and \
                         pushdown_filters"
                    );
                }
            }
        }
        Ok(options)
    }

    pub(crate) fn for_writing(&self, schema: &Schema) -> Result<WriteOptions> {
        let mut options = WriteOptions::default();
        if let Some(rows) = self.row_group_rows {
            options = options.with_row_group_rows(rows);
        }
        for (key, &encoding) in &self.encodings {
            let names = schema.fields().iter().map(|field| field.name());
            let names: Vec<_> = names.filter(|name| &name.to_lowercase() == key).collect();
            let name = match names[..] {
                // The writer refuses this, and lists the columns that there are.
                [] => key,
                [name] => name,
                _ => return plan_err!("option encoding::{key} could mean any of {names:?}"),
            };
            options = options.with_encoding(name, encoding);
        }
        Ok(options)
    }
}

fn parse<T: FromStr<Err: Display>>(key: &str, value: &str) -> Result<T> {
    value.parse().map_err(|error| plan_datafusion_err!("option {key} {value:?}: {error}"))
}
