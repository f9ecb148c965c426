//! Tiers, templates, shared prefixes and repeats.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::StringArray;
use fletch_codec::CompressedColumn;
use fletch_codec::Encoding::{Prefixes, Repeats, Template, Tiers};
use rayon::prelude::*;

use crate::cases::Bench;
use crate::column::Input;
use crate::data::noise;

/// Each count of bits up to `most` is as likely as any other, as with Zipf's law.
fn skewed(row: usize, most: u32) -> u64 {
    (noise(row) >> (64 - most)) >> (noise(!row >> 1) % u64::from(most))
}

impl Bench<'_> {
    pub(crate) fn features(&mut self) -> Result<()> {
        for bits in [32, 64] {
            self.each(&self.integers("skewed amounts", bits, |row| skewed(row, 20))?, &[Tiers])?;
            let labels = self.integers("skewed codes", bits, |row| skewed(row, 6) * 37 % 64)?;
            self.each(&labels, &[Tiers])?;
        }
        let times = self.integers("sorted", 64, |row| 512 * row as u64 + skewed(row, 9))?;
        self.each(&times, &[Tiers])?;
        self.repeats()?;

        self.each(&self.spelled("counters", |row| format!("ORD-{row:09}"))?, &[Template])?;
        let time = |row: usize| {
            let at = 3 * row + noise(row) as usize % 3;
            let [day, hour, minute, second] =
                [1 + at / 86_400 % 28, at / 3600 % 24, at / 60 % 60, at % 60];
            format!("2026-03-{day:02}T{hour:02}:{minute:02}:{second:02}Z")
        };
        self.each(&self.spelled("times", time)?, &[Template])?;
        let digest = |row| format!("{:016x}{:016x}", noise(2 * row), noise(2 * row + 1));
        self.each(&self.spelled("digests", digest)?, &[Template])?;
        let path = |row: usize| {
            let word =
                |number| ["north", "harbour", "station", "upper"][noise(number) as usize % 4];
            format!("/{}/{}/{}-{}", word(row / 512), word(row / 8), word(row), noise(row) % 100)
        };
        self.each(&self.spelled("paths", path)?, &[Prefixes])
    }

    /// Integers with a guess are worked out when their column is loaded, so that is timed too.
    fn repeats(&mut self) -> Result<()> {
        let input = self.integers("cycle of 500", 64, |row| noise(row % 500) >> 44)?;
        let column = CompressedColumn::encode(&input.array, Some(Repeats))?;
        self.decode(&input, &self.gpu.load(&column)?, "repeats")?;
        let timing = self.meter.time(|| Ok(self.gpu.decode(&self.gpu.load(&column)?)?))?;
        let ratio = self.bytes as f64 / column.as_bytes().len() as f64;
        self.record(self.case(
            &input,
            "repeats, with loading",
            "decode",
            (self.bytes, ratio),
            timing,
        ));
        Ok(())
    }

    fn spelled(&self, name: &str, text: impl Fn(usize) -> String + Sync + Send) -> Result<Input> {
        let rows: Vec<_> =
            (0..self.bytes / (4 + text(0).len())).into_par_iter().map(text).collect();
        self.input(format!("{name} Utf8"), Arc::new(StringArray::from(rows)))
    }
}
