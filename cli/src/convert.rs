//! `fletch convert`.

use anyhow::Result;
use clap::error::ErrorKind;
use fletch_codec::{Encoding, WriteOptions};
use fletch_kernels::Gpu;

use crate::format::{Format, TableFile};
use crate::input::Input;
use crate::output;

/// Convert among .fletch, .parquet, .arrow (IPC file) and .arrows (IPC stream)
#[derive(clap::Args)]
pub(crate) struct Convert {
    /// The file to read
    #[arg(value_name = "IN", value_parser = TableFile::parser())]
    input: TableFile,
    /// The file to write. It appears, or replaces an older one, only once it is complete
    #[arg(value_name = "OUT", value_parser = TableFile::parser())]
    output: TableFile,
    #[arg(long, value_name = "COL=SPEC", value_parser = parse_encoding, help = encoding_help())]
    encoding: Vec<(String, Encoding)>,
    /// Where Fletch data is encoded and decoded
    #[arg(long, default_value = "cpu")]
    device: Device,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Device {
    Cpu,
    Gpu,
}

impl Convert {
    pub(crate) fn run(self) -> Result<()> {
        if self.output.format != Format::Fletch && !self.encoding.is_empty() {
            let message = "--encoding applies only when OUT is a .fletch file\n";
            return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message).into());
        }
        let mut options = WriteOptions::default();
        for (column, encoding) in self.encoding {
            options = options.with_encoding(column, encoding);
        }
        let gpu = (self.device == Device::Gpu).then(|| Gpu::new(0)).transpose()?;
        if let Some(gpu) = &gpu {
            options = options.with_delegate(gpu.delegate());
        }
        let input = Input::open(&self.input, gpu.as_ref())?;
        output::write(&self.output, input.schema().clone(), options, input)
    }
}

fn encoding_help() -> String {
    let names: Vec<_> = Encoding::ALL.iter().map(Encoding::to_string).collect();
    format!("Force a column's encoding; may be repeated. SPEC is one of {}", names.join(", "))
}

fn parse_encoding(text: &str) -> Result<(String, Encoding), String> {
    // From the right, since a column's name may hold `=` and an encoding's never does.
    let (column, spec) = text.rsplit_once('=').ok_or("expected COL=SPEC, such as price=alp")?;
    let encoding = spec.parse::<Encoding>().map_err(|error| error.to_string())?;
    Ok((column.to_owned(), encoding))
}
