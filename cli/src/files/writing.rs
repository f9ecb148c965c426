//! The flags for writing.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::datatypes::{Field, Schema};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use fletch_codec::layout::Delegate;
use fletch_codec::parquet::{Mode, ParquetOptions};
use fletch_codec::{Encoding, ErrorBound, Profile, WriteOptions};

use super::Format;
use crate::columns;
use crate::csv::{CsvStyle, parse_separator};
use crate::failure::usage;

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Encoding")]
pub(crate) struct Encodings {
    /// `small` adds LC pipelines and zstd, and is slower to write and read [default: fast]
    #[arg(long, value_parser = one_of::<Profile>(&["fast", "small"]))]
    profile: Option<Profile>,
    #[arg(long, value_name = "COL=SPEC", value_parser = for_column::<Encoding>, help = specs())]
    encoding: Vec<(String, Encoding)>,
    /// Store a float column lossily, within abs:X, or rel:X times its range. Add ,fill:V to keep
    /// a fill value exact and out of the range. May be repeated
    #[arg(long, value_name = "COL=BOUND", value_parser = for_column::<ErrorBound>)]
    error_bound: Vec<(String, ErrorBound)>,
    #[arg(skip)]
    pub(crate) delegate: Option<Arc<dyn Delegate>>,
}

#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct Writing {
    #[command(flatten)]
    pub(crate) encodings: Encodings,
    /// What a .parquet output holds: ordinary columns (plain, the default), those and Fletch's
    /// (dual), or only Fletch's, which other programs cannot decode (compact)
    #[arg(long, value_name = "MODE", help_heading = "Writing Parquet")]
    #[arg(value_parser = one_of::<Mode>(&["plain", "dual", "compact"]))]
    pub(crate) parquet: Option<Mode>,
    /// Give only this column Fletch's encodings, and leave the rest ordinary. May be repeated
    #[arg(long, value_name = "COL", help_heading = "Writing Parquet")]
    embed: Vec<String>,
    /// The character between fields, or "tab" [default: a comma, or a tab for .tsv]
    #[arg(long, value_name = "CHAR", value_parser = parse_separator, help_heading = "Writing CSV")]
    pub(crate) output_separator: Option<u8>,
    /// Leave out the line of column names
    #[arg(long, help_heading = "Writing CSV")]
    pub(crate) no_output_header: bool,
    /// Put ' before any text that a spreadsheet would run as a formula
    #[arg(long, help_heading = "Writing CSV")]
    pub(crate) spreadsheet_safe: bool,
}

impl Encodings {
    fn columns(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let encodings = self.encoding.iter().map(|(column, _)| ("--encoding", column));
        encodings.chain(self.error_bound.iter().map(|(column, _)| ("--error-bound", column)))
    }

    pub(crate) fn check_columns(&self, names: &[String]) -> Result<()> {
        self.columns()
            .try_for_each(|(flag, name)| columns::find(name, names).context(flag).map(drop))
    }

    pub(crate) fn is_lossy(&self) -> bool {
        !self.error_bound.is_empty()
    }

    /// Leaves out the columns that `schema` lacks, which other files of a folder may have.
    pub(crate) fn options(&self, schema: &Schema) -> WriteOptions {
        let names = columns::names(schema);
        let find = |name: &str| columns::position(name, &names).map(|index| &names[index]);
        let mut options = WriteOptions::default().with_profile(self.profile.unwrap_or_default());
        for (name, encoding) in &self.encoding {
            if let Some(name) = find(name) {
                options = options.with_encoding(name, *encoding);
            }
        }
        for (name, bound) in &self.error_bound {
            if let Some(name) = find(name) {
                options = options.with_error_bound(name, *bound);
            }
        }
        match &self.delegate {
            Some(delegate) => options.with_delegate(delegate.clone()),
            None => options,
        }
    }
}

impl Writing {
    /// Refuses the flags that mean nothing for this format, or for no output at all.
    pub(crate) fn check(&self, format: Option<Format>) -> Result<()> {
        let Encodings { profile, encoding, error_bound, .. } = &self.encodings;
        let is_parquet = format == Some(Format::Parquet);
        let embeds = is_parquet && self.parquet.is_some_and(|mode| mode != Mode::Plain);
        let encoded = (
            embeds || format == Some(Format::Fletch),
            "a .fletch file, or a .parquet file with --parquet dual or compact",
        );
        let csv = (format.is_some_and(Format::is_csv), "CSV");
        for (flag, is_given, (applies, output)) in [
            ("--parquet", self.parquet.is_some(), (is_parquet, "a .parquet file")),
            ("--embed", !self.embed.is_empty(), (embeds, "written with --parquet dual or compact")),
            ("--profile", profile.is_some(), encoded),
            ("--encoding", !encoding.is_empty(), encoded),
            ("--error-bound", !error_bound.is_empty(), encoded),
            ("--output-separator", self.output_separator.is_some(), csv),
            ("--no-output-header", self.no_output_header, csv),
            ("--spreadsheet-safe", self.spreadsheet_safe, csv),
        ] {
            if is_given && !applies {
                return Err(usage(format_args!("{flag} applies only when OUT is {output}")));
            }
        }
        Ok(())
    }

    pub(crate) fn check_columns(&self, names: &[String]) -> Result<()> {
        self.encodings.check_columns(names)?;
        self.embed
            .iter()
            .try_for_each(|name| columns::find(name, names).context("--embed").map(drop))
    }

    pub(super) fn parquet(&self, schema: &Schema) -> ParquetOptions {
        let options = ParquetOptions::new(self.parquet.unwrap_or(Mode::Plain))
            .with_write_options(self.encodings.options(schema));
        if self.embed.is_empty() {
            return options;
        }
        let names = columns::names(schema);
        let chosen = self.embed.iter().filter_map(|name| columns::position(name, &names));
        options.with_embedded(chosen.map(|index| &names[index]))
    }

    /// The columns of a Parquet file that other programs can read.
    pub(super) fn ordinary_fields<'a>(&self, schema: &'a Schema) -> Vec<&'a Field> {
        let names = columns::names(schema);
        let chosen: Vec<_> =
            self.embed.iter().filter_map(|name| columns::position(name, &names)).collect();
        let is_ordinary = |index: &usize| {
            self.parquet != Some(Mode::Compact)
                || !(self.embed.is_empty() || chosen.contains(index))
        };
        (0..names.len()).filter(is_ordinary).map(|index| schema.field(index)).collect()
    }

    pub(crate) fn csv(&self, format: Format) -> CsvStyle {
        let usual = if format == Format::Tsv { b'\t' } else { b',' };
        CsvStyle {
            separator: self.output_separator.unwrap_or(usual),
            header: !self.no_output_header,
            spreadsheet_safe: self.spreadsheet_safe,
        }
    }
}

fn specs() -> String {
    let names: Vec<_> = Encoding::ALL.iter().map(Encoding::to_string).collect();
    format!(
        "Force a column's encoding. May be repeated. SPEC is a pipeline such as \
         'lc:DIFFMS_4 BIT_4 RZE_1', or one of {}",
        names.join(", ")
    )
}

fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = fletch_codec::Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

fn for_column<T: FromStr<Err: Display>>(text: &str) -> Result<(String, T), String> {
    // From the right, since a column's name may hold `=` and the rest never does.
    let (column, value) = text.rsplit_once('=').ok_or("expected a column's name and = first")?;
    Ok((column.to_owned(), value.parse().map_err(|error: T::Err| error.to_string())?))
}
