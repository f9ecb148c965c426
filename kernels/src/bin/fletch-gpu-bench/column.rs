//! Measures and verifies one column.

use anyhow::{Context, Result, ensure};
use arrow_array::{Array, ArrayRef};
use fletch_codec::{CompressedColumn, Encoding};
use fletch_kernels::{DeviceArray, DeviceColumn, Scheme, max_encoded_bytes};

use crate::cases::{Bench, Suite};
use crate::data::integers;
use crate::measure::Timing;
use crate::nvcomp::{self, Trial};
use crate::report::Case;

/// A column on the host and on the device, and what nvCOMP makes of it.
pub(crate) struct Input {
    pub(crate) name: String,
    pub(crate) array: ArrayRef,
    pub(crate) on_device: DeviceArray,
    trials: Vec<Trial>,
}

impl Bench<'_> {
    pub(crate) fn input(&self, name: String, array: ArrayRef) -> Result<Input> {
        let on_device = self.gpu.upload(&array)?;
        let data_type = array.data_type();
        let compares = matches!(self.suite, Suite::Columns | Suite::Feather | Suite::Cascades);
        let trials = match (&self.nvcomp, data_type.primitive_width()) {
            (Some(nvcomp), Some(size @ (4 | 8))) if compares => {
                let settings = nvcomp::for_numbers(size, data_type.is_floating());
                nvcomp.trials(&self.meter, &on_device.buffers()[0], settings)
            }
            // Of strings, it is given the bytes and spared the offsets.
            (Some(nvcomp), _) if self.suite == Suite::Features => {
                let bytes = on_device.buffers().last().context("the column has no buffer")?;
                nvcomp.trials(&self.meter, bytes, nvcomp::for_bytes())
            }
            _ => Vec::new(),
        };
        Ok(Input { name, array, on_device, trials })
    }

    pub(crate) fn integers(
        &self,
        name: &str,
        bits: usize,
        value: impl Fn(usize) -> u64 + Sync,
    ) -> Result<Input> {
        self.input(format!("{name} i{bits}"), integers(bits, self.bytes, value))
    }

    pub(crate) fn each(&mut self, input: &Input, encodings: &[Encoding]) -> Result<()> {
        encodings.iter().try_for_each(|&encoding| self.both_ways(input, encoding).map(drop))
    }

    /// Returns the column as the CPU has compressed it.
    pub(crate) fn both_ways(&mut self, input: &Input, encoding: Encoding) -> Result<DeviceColumn> {
        let column = self.gpu.load(&CompressedColumn::encode(&input.array, Some(encoding))?)?;
        self.measure(input, &column, encoding)?;
        Ok(column)
    }

    /// Decodes the CPU's bytes and, if the GPU has the encoding, writes them again.
    pub(crate) fn measure(
        &mut self,
        input: &Input,
        column: &DeviceColumn,
        encoding: Encoding,
    ) -> Result<()> {
        let name = encoding.to_string();
        self.decode(input, column, &name)?;
        if encoding.options().is_some() || matches!(encoding, Encoding::Alp | Encoding::Lc(_)) {
            self.encode(input, column, encoding.into(), &name)?;
        }
        Ok(())
    }

    /// The result must be the rows of `input`.
    pub(crate) fn decode(
        &mut self,
        input: &Input,
        column: &DeviceColumn,
        name: &str,
    ) -> Result<()> {
        let context = || format!("decoding {} from {name}", input.name);
        let decoded = self.gpu.decode_into(column, &self.meter.poisoned(column.output_bytes())?)?;
        self.gpu.check(&decoded).with_context(context)?;
        if *column.data_type() == arrow_schema::DataType::Utf8View {
            // Equal strings need not have equal views.
            ensure!(
                *self.gpu.download(&decoded)? == *input.array,
                "{}: the result is wrong",
                context()
            );
        } else {
            let mut pairs = decoded.buffers().iter().zip(input.on_device.buffers());
            pairs
                .try_for_each(|(actual, expected)| self.meter.verify(actual, expected))
                .with_context(context)?;
        }
        let bytes = decoded.buffers().iter().map(|buffer| buffer.len()).sum();
        drop(decoded);
        let timing = self.meter.time(|| Ok(self.gpu.decode(column)?))?;
        let case = self.case(
            input,
            name,
            "decode",
            (bytes, bytes as f64 / column.stored_bytes() as f64),
            timing,
        );
        self.record(beside(case, &input.trials, |trial| trial.decode_seconds));
        if self.suite == Suite::Features {
            for trials in input.trials.chunk_by(|a, b| a.family == b.family) {
                let fastest =
                    trials.iter().min_by(|a, b| a.decode_seconds.total_cmp(&b.decode_seconds));
                if let Some(Trial { setting, ratio, decode_seconds, .. }) = fastest {
                    let gbps = 1e-9 * bytes as f64 / decode_seconds;
                    self.say(&format!("    {setting}: {gbps:.0} GB/s, ratio {ratio:.2}"));
                }
            }
        }
        Ok(())
    }

    /// The result must be the bytes of `column`.
    pub(crate) fn encode(
        &mut self,
        input: &Input,
        column: &DeviceColumn,
        scheme: Scheme,
        name: &str,
    ) -> Result<()> {
        let array = &input.on_device;
        let out = self.meter.poisoned(max_encoded_bytes(array.data_type(), array.len())?)?;
        let expected = column.as_bytes().context("the column was loaded whole")?;
        let written = self.gpu.encode_into(array, scheme, &out)?;
        self.meter
            .verify(&written, expected)
            .with_context(|| format!("encoding {} as {name}", input.name))?;
        drop((out, written));
        let bytes = array.buffers()[0].len();
        let timing = self.meter.time(|| Ok(self.gpu.encode(array, scheme)?))?;
        let case =
            self.case(input, name, "encode", (bytes, bytes as f64 / expected.len() as f64), timing);
        self.record(beside(case, &input.trials, |trial| trial.encode_seconds));
        Ok(())
    }

    pub(crate) fn case(
        &self,
        input: &Input,
        encoding: &str,
        op: &'static str,
        (bytes, ratio): (usize, f64),
        timing: Timing,
    ) -> Case {
        let gbps = 1e-9 * bytes as f64 / timing.call;
        Case {
            suite: format!("{:?}", self.suite).to_lowercase(),
            data: input.name.clone(),
            encoding: encoding.into(),
            op,
            compiler: self.compiler.clone(),
            bytes,
            ratio,
            gbps,
            kernel_gbps: 1e-9 * bytes as f64 / timing.kernels,
            roofline: gbps * (1.0 + 1.0 / ratio) / self.report.copy_gbps,
            verified: true,
            nvcomp_gbps: None,
            nvcomp_ratio: None,
            nvcomp_setting: None,
            raw_gbps: None,
        }
    }

    pub(crate) fn record(&mut self, case: Case) {
        self.say(&case.row());
        self.report.cases.push(case);
    }
}

fn beside(case: Case, trials: &[Trial], seconds: fn(&Trial) -> f64) -> Case {
    let Some(best) = nvcomp::best(trials, case.ratio, seconds) else { return case };
    Case {
        nvcomp_gbps: Some(1e-9 * case.bytes as f64 / seconds(best)),
        nvcomp_ratio: Some(best.ratio),
        nvcomp_setting: Some(best.setting.clone()),
        ..case
    }
}
