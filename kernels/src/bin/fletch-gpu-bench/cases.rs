//! What is measured.

use std::cell::OnceCell;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Int64Type};
use arrow_array::{Array, ArrayRef, Decimal128Array, RecordBatch, StringArray};
use clap::ValueEnum;
use fletch_codec::CompressedColumn;
use fletch_codec::Encoding::{self, *};
use fletch_kernels::{Gpu, Scheme};

use crate::column::Input;
use crate::data::{self, floats, integers, noise};
use crate::measure::Meter;
use crate::nvcomp::Nvcomp;
use crate::report::{Case, HEADING, Report};
use crate::{Options, whole};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Suite {
    /// Five kinds of integer column at 32 and 64 bits, under every aligned scheme between them.
    Columns,
    /// The TPC-H columns and schemes of FeatherGPU's paper.
    Feather,
    /// Floats, decimals, dictionaries and runs.
    Cascades,
    /// A field of floats, under LC pipelines and within an error bound.
    Field,
    Strings,
    /// Tiers, templates, shared prefixes and repeats, beside nvCOMP's ANS, zstd and GDeflate.
    Features,
    Take,
    /// `afl` from 1 to 64 bits.
    Widths,
    /// From 1 MiB upwards.
    Sizes,
    /// NVRTC's kernels beside those of `--kernels`.
    Compilers,
    /// The same, for pipelines with every family of LC components, and an error bound.
    Families,
    /// `lineitem` from a file, and a process's first call.
    Files,
    /// TPC-H's queries 6 and 1, each as one kernel.
    Queries,
}

pub(crate) struct Bench<'a> {
    options: &'a Options,
    pub(crate) meter: Meter,
    pub(crate) nvcomp: Option<Nvcomp>,
    pub(crate) bytes: usize,
    lineitem: OnceCell<Vec<RecordBatch>>,
    /// What the next cases are run with, and filed under.
    pub(crate) gpu: Gpu,
    pub(crate) compiler: String,
    pub(crate) suite: Suite,
    pub(crate) report: Report,
}

impl<'a> Bench<'a> {
    pub(crate) fn new(gpu: Gpu, options: &'a Options) -> Result<Self> {
        let meter = Meter::new(gpu.clone(), options.runs)?;
        let bytes = (options.mib as usize) << 20;
        let from = gpu.upload(&integers(64, bytes, noise))?.buffers()[0].clone();
        let to = gpu.alloc(bytes)?;
        let copy_gbps = 2e-9 * bytes as f64 / meter.time(|| Ok(gpu.copy(&from, &to)?))?.call;
        let nvcomp = Nvcomp::load(&options.nvcomp)
            .inspect_err(|error| eprintln!("without nvCOMP: {error:#}"))
            .ok();
        let report = Report {
            device: gpu.name()?,
            copy_gbps,
            cases: Vec::new(),
            lineitem: None,
            first_call_ms: None,
            queries: Vec::new(),
        };
        let lineitem = OnceCell::new();
        let compiler = "nvrtc".into();
        Ok(Self {
            options,
            meter,
            nvcomp,
            bytes,
            lineitem,
            gpu,
            compiler,
            suite: Suite::Columns,
            report,
        })
    }

    pub(crate) fn run(mut self) -> Result<Report> {
        self.say(&format!(
            "{}: a copy reads and writes {:.0} GB/s\n\n{HEADING}",
            self.report.device, self.report.copy_gbps
        ));
        let chosen = &self.options.suites;
        for &suite in Suite::value_variants()
            .iter()
            .filter(|suite| chosen.is_empty() || chosen.contains(suite))
        {
            self.suite = suite;
            match suite {
                Suite::Columns => self.columns(),
                Suite::Feather => self.feather(),
                Suite::Cascades => self.cascades(),
                Suite::Field => self.fields(),
                Suite::Strings => self.strings(),
                Suite::Features => self.features(),
                Suite::Take => self.take(),
                Suite::Widths => self.widths().and_then(|()| self.wrong_guess()),
                Suite::Sizes => self.sizes(),
                Suite::Compilers | Suite::Families if self.options.kernels.is_empty() => Ok(()),
                Suite::Compilers => self.compilers(),
                Suite::Families => self.families(),
                Suite::Files => self.files(),
                Suite::Queries => self.queries(),
            }?;
        }
        Ok(self.report)
    }

    pub(crate) fn say(&self, line: &str) {
        if self.options.json { eprintln!("{line}") } else { println!("{line}") }
    }

    /// Scale 1 at the full size. Longer columns repeat it.
    fn lineitem(&self) -> &[RecordBatch] {
        self.lineitem.get_or_init(|| data::lineitem(f64::from(self.options.mib.max(8)) / 1024.0))
    }

    fn lineitem_column(&self, name: &str) -> impl Iterator<Item = &ArrayRef> + Clone {
        self.lineitem().iter().filter_map(move |batch| batch.column_by_name(name))
    }

    fn columns(&mut self) -> Result<()> {
        for bits in [32, 64] {
            for (name, width) in [("4-bit", 4), ("21-bit keys", 21)] {
                let input = self.integers(name, bits, |row| noise(row) >> (64 - width))?;
                let column = self.both_ways(&input, Afl)?;
                self.encode(&input, &column, Scheme::afl(width), "afl, given")?;
            }
            let dates = self.integers("12-bit dates", bits, |row| 8036 + noise(row) % 2526)?;
            self.each(&dates, &[Afor, Aafl])?;
            let sorted = self.integers("sorted", bits, data::sorted)?;
            self.each(&sorted, &[DeltaAfl, DeltaPafl, DeltaAafl])?;
            let outliers = self.integers("1% outliers", bits, data::outliers)?;
            self.each(&outliers, &[Pafl])?;
        }
        Ok(())
    }

    fn feather(&mut self) -> Result<()> {
        for (name, unit) in [("l_discount", 1), ("l_quantity", 100), ("l_partkey", 1)] {
            let numbers = |array: &ArrayRef| match array.as_primitive_opt::<Decimal128Type>() {
                Some(cents) => cents.values().iter().map(|&cents| (cents / unit) as i64).collect(),
                None => array.as_primitive::<Int64Type>().values().to_vec(),
            };
            let values: Vec<i64> = self.lineitem_column(name).flat_map(numbers).collect();
            let input = self.integers(name, 32, |row| values[row % values.len()] as u64)?;
            self.each(&input, &[Fl, Afl, Pafl, Aafl])?;
        }
        let days = self
            .lineitem_column("l_shipdate")
            .flat_map(|days| days.as_primitive::<Date32Type>().values());
        let mut days = Vec::from_iter(days.copied());
        let rows = self.bytes / 4;
        days.sort_unstable();
        let input =
            self.integers("l_shipdate sorted", 32, |row| days[row * days.len() / rows] as u64)?;
        self.each(&input, &[DeltaAfl, DeltaPafl, DeltaAafl])
    }

    fn cascades(&mut self) -> Result<()> {
        for bits in [32, 64] {
            let prices =
                self.input(format!("prices f{bits}"), floats(bits, self.bytes, data::prices))?;
            self.each(&prices, &[Alp])?;
            let labels =
                self.integers("200 labels", bits, |row| noise(noise(row) as usize % 200))?;
            self.each(&labels, &[Dictionary])?;
        }
        let reals =
            self.input("reals f64".into(), floats(64, self.bytes, |row| noise(row) as f64 / 1e19))?;
        self.each(&reals, &[AlpRd])?;
        let cents = Decimal128Array::from_iter_values(
            (0..self.bytes / 16).map(|row| (noise(row) >> 40).into()),
        );
        self.each(&self.input("cents Decimal128".into(), Arc::new(cents))?, &[Afor])?;
        let runs = self.integers("runs of 20", 32, |row| noise(row / 20) >> 44)?;
        self.each(&runs, &[Runs])
    }

    fn comments(&self) -> Result<Input> {
        self.text("l_comment", false)
    }

    /// As much of a column of `lineitem`, repeated, as takes the size of a case in Arrow.
    fn text(&self, name: &str, as_views: bool) -> Result<Input> {
        let rows =
            self.lineitem_column(name).flat_map(|text| text.as_string_view().iter().flatten());
        let mut room = self.bytes;
        let fits = |row: &&str| {
            let size = if as_views {
                16 + if row.len() > 12 { row.len() } else { 0 }
            } else {
                4 + row.len()
            };
            room.checked_sub(size).inspect(|&left| room = left).is_some()
        };
        let rows = rows.cycle().take_while(fits).map(Some);
        let array: ArrayRef = match as_views {
            true => Arc::new(rows.collect::<arrow_array::StringViewArray>()),
            false => Arc::new(rows.collect::<StringArray>()),
        };
        self.input(format!("{name} {}", array.data_type()), array)
    }

    fn strings(&mut self) -> Result<()> {
        self.each(&self.comments()?, &[OnPair])?;
        self.each(&self.text("l_comment", true)?, &[OnPair])?;
        self.each(&self.text("l_shipmode", true)?, &[Dictionary])?;
        self.each(&self.text("l_shipinstruct", false)?, &[Dictionary])
    }

    fn take(&mut self) -> Result<()> {
        let rows = self.bytes / 4;
        let indices =
            self.gpu.upload(&integers(32, self.bytes / 4, |row| noise(!row >> 1) % rows as u64))?;
        for width in [12, 21] {
            let input =
                self.integers(&format!("{width}-bit"), 32, |row| noise(row) >> (64 - width))?;
            let column = self.gpu.load(&CompressedColumn::encode(&input.array, Some(Afl))?)?;
            // SAFETY: the indices are below `rows`.
            let raw = || unsafe {
                self.meter.gather(&input.on_device.buffers()[0], &indices.buffers()[0])
            };
            let taken = self.gpu.take(&column, &indices)?;
            let expected = raw()?;
            self.gpu.check(&taken)?;
            self.meter.verify(&taken.buffers()[0], &expected)?;

            let timing = self.meter.time(|| Ok(self.gpu.take(&column, &indices)?))?;
            let bytes = expected.len();
            let ratio = self.bytes as f64 / column.stored_bytes() as f64;
            let case = self.case(&input, "afl", "gather", (bytes, ratio), timing);
            // The indices are read too.
            let roofline = case.roofline + case.gbps / self.report.copy_gbps;
            let raw_gbps = Some(1e-9 * bytes as f64 / self.meter.time(raw)?.call);
            self.record(Case { roofline, raw_gbps, ..case });
        }
        Ok(())
    }

    fn widths(&mut self) -> Result<()> {
        let widths = [1, 2, 8, 12, 16, 24, 28, 32]
            .map(|width| (32, width))
            .into_iter()
            .chain([33, 48, 64].map(|width| (64, width)));
        for (bits, width) in widths {
            let input =
                self.integers(&format!("{width}-bit"), bits, |row| noise(row) >> (64 - width))?;
            let column = self.both_ways(&input, Afl)?;
            self.encode(&input, &column, Scheme::afl(width), "afl, given")?;
        }
        Ok(())
    }

    /// The GPU guesses the width of `afl` from a few tiles. Here it is wrong, and packs twice.
    fn wrong_guess(&mut self) -> Result<()> {
        let value = |row| if row == 5000 { 1 << 20 } else { noise(row) >> 52 };
        self.each(&self.integers("12-bit, one wider", 32, value)?, &[Afl])
    }

    fn sizes(&mut self) -> Result<()> {
        let most = self.bytes;
        for bytes in (0..6).map(|step| 1 << (20 + 2 * step)).filter(|&bytes| bytes <= most) {
            self.each(
                &self.input("12-bit i32".into(), integers(32, bytes, |row| noise(row) >> 52))?,
                &[Afl],
            )?;
        }
        Ok(())
    }

    fn compilers(&mut self) -> Result<()> {
        let inputs = [
            (self.integers("4-bit", 32, |row| noise(row) >> 60)?, Afl),
            (self.integers("21-bit keys", 32, |row| noise(row) >> 43)?, Afl),
            (self.integers("sorted", 32, data::sorted)?, DeltaAafl),
            (self.integers("sorted", 64, data::sorted)?, DeltaAafl),
            (self.integers("1% outliers", 32, data::outliers)?, Pafl),
            (self.input("prices f64".into(), floats(64, self.bytes, data::prices))?, Alp),
            (self.comments()?, OnPair),
        ];
        inputs.iter().try_for_each(|(input, encoding)| self.compare_compilers(input, *encoding))
    }

    pub(crate) fn compare_compilers(&mut self, input: &Input, encoding: Encoding) -> Result<()> {
        let column = self.gpu.load(&CompressedColumn::encode(&input.array, Some(encoding))?)?;
        self.by_each_compiler(|bench| bench.measure(input, &column, encoding))
    }

    pub(crate) fn by_each_compiler(
        &mut self,
        measure: impl Fn(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let prebuilt = self.options.kernels.iter().map(|folder| {
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            (name, self.gpu.with_prebuilt_kernels(folder))
        });
        // NVRTC comes last, and so stays in place for later suites.
        let compilers: Vec<_> =
            prebuilt.chain([(self.compiler.clone(), self.gpu.clone())]).collect();
        for compiler in compilers {
            (self.compiler, self.gpu) = compiler;
            measure(self)?;
        }
        Ok(())
    }

    fn queries(&mut self) -> Result<()> {
        self.report.queries = crate::query::run(&self.meter, self.lineitem())?;
        for crate::report::Fused { name, rows, ms, giga_rows_per_s, compile_ms } in
            &self.report.queries
        {
            self.say(&format!("{name} on {rows} rows: {ms:.3} ms, {giga_rows_per_s:.0} G rows/s; compiling took {compile_ms:.0} ms"));
        }
        Ok(())
    }

    fn files(&mut self) -> Result<()> {
        let lineitem = whole::lineitem(&self.meter, self.lineitem())?;
        let first_call_ms = whole::first_call_elsewhere()?;
        self.say(&format!(
            "\nlineitem, {} MB in the file: {:.1} ms to Arrow on the device; uploading those {} MB takes {:.1} ms\n\
             first call, with the kernel cache warm: {first_call_ms:.0} ms",
            lineitem.file_bytes / 1_000_000, lineitem.read_ms, lineitem.arrow_bytes / 1_000_000, lineitem.upload_ms,
        ));
        (self.report.lineitem, self.report.first_call_ms) = (Some(lineitem), Some(first_call_ms));
        Ok(())
    }
}
