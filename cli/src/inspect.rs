//! `fletch inspect`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, Table, presets};
use fletch_codec::{Footer, Reader, Source};
use serde::Serialize;

/// Show a Fletch file's columns, with their sizes and encodings
#[derive(clap::Args)]
pub(crate) struct Inspect {
    /// The Fletch file
    file: PathBuf,
    /// Print one JSON document instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Summary {
    format: &'static str,
    rows: u64,
    row_groups: usize,
    bytes: u64,
    columns: Vec<Column>,
}

#[derive(Serialize)]
struct Column {
    name: String,
    #[serde(rename = "type")]
    data_type: String,
    bytes: u64,
    encodings: BTreeSet<String>,
}

impl Inspect {
    pub(crate) fn run(self, out: &mut impl Write) -> Result<()> {
        let summary = Summary::read(&self.file)?;
        if self.json {
            return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&summary)?)?);
        }
        let Summary { rows, row_groups, bytes, .. } = summary;
        let name = self.file.display();
        writeln!(out, "{name}: {rows} rows, {row_groups} row groups, {bytes} bytes\n")?;
        Ok(writeln!(out, "{}", summary.table().trim_fmt())?)
    }
}

impl Summary {
    fn read(path: &Path) -> Result<Self> {
        let reader = Reader::open(path)?;
        let file = File::open(path).with_context(|| path.display().to_string())?;
        let footer = reader.footer();
        let columns = (0..footer.num_columns()).map(|index| Column::read(&file, footer, index));
        Ok(Self {
            format: "fletch",
            rows: footer.num_rows(),
            row_groups: footer.row_groups().len(),
            bytes: file.size()?,
            columns: columns.collect::<Result<_>>()?,
        })
    }

    fn table(&self) -> Table {
        let mut table = Table::new();
        table.load_preset(presets::NOTHING);
        table.set_header(["column", "type", "bytes", "bits/row", "encodings"]);
        for column in &self.columns {
            let bits = match self.rows {
                0 => "-".to_owned(),
                rows => format!("{:.2}", column.bytes as f64 * 8.0 / rows as f64),
            };
            table.add_row([
                column.name.clone(),
                column.data_type.clone(),
                column.bytes.to_string(),
                bits,
                Vec::from_iter(column.encodings.iter().map(String::as_str)).join(", "),
            ]);
        }
        for column in table.column_iter_mut() {
            column.set_padding((0, 2));
            if matches!(column.index, 2 | 3) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        table
    }
}

impl Column {
    fn read(file: &File, footer: &Footer, index: usize) -> Result<Self> {
        let mut column = footer.column(index)?;
        let mut encodings = BTreeSet::new();
        for row_group in 0..footer.row_groups().len() {
            encodings.extend(column.open(row_group, |range| file.read(range))?.encodings());
        }
        Ok(Self {
            name: column.field().name().clone(),
            data_type: column.field().data_type().to_string(),
            bytes: column.stored_bytes(),
            encodings,
        })
    }
}
