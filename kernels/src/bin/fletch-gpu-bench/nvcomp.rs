//! nvCOMP 6's batched codecs, loaded at run time and tried in many settings.

use std::ffi::{c_int, c_void};
use std::path::Path;

use anyhow::{Result, ensure};
use fletch_kernels::DeviceBuffer;
use libloading::Library;

use crate::measure::Meter;

/// Every option struct is 64 bytes, and is passed by value.
#[repr(C)]
#[derive(Clone, Copy)]
struct Options([u64; 8]);

type Stream = *mut c_void;
type TempSize = unsafe extern "C" fn(usize, usize, Options, *mut usize, usize, Stream) -> c_int;
type MaxSize = unsafe extern "C" fn(usize, Options, *mut usize) -> c_int;
type Compress = unsafe extern "C" fn(
    u64,
    u64,
    usize,
    usize,
    u64,
    usize,
    u64,
    u64,
    Options,
    u64,
    Stream,
) -> c_int;
type Decompress =
    unsafe extern "C" fn(u64, u64, u64, u64, usize, u64, usize, u64, Options, u64, Stream) -> c_int;

pub(crate) struct Setting {
    family: &'static str,
    name: String,
    compress: Options,
    decompress: Options,
}

/// The settings for values of `size` bytes.
pub(crate) fn for_numbers(size: usize, is_float: bool) -> Vec<Setting> {
    let (signed, unsigned, float) = if size == 4 { (4, 5, 11) } else { (6, 7, 12) };
    let mut all = Vec::new();
    // Stages are 1 for delta, 2 for runs and 4 for a reference. Level 0 tries the fewest.
    for (name, mode, stages, level) in [
        ("asymmetric", 1, 7, 3),
        ("asymmetric for", 1, 4, 0),
        ("asymmetric delta", 1, 5, 1),
        ("symmetric", 2, 7, 3),
        ("symmetric pack", 2, 0, 3),
        ("symmetric for", 2, 4, 3),
        ("symmetric delta", 2, 5, 3),
    ] {
        let common = unsigned | mode << 32;
        all.push(Setting {
            family: "Cascaded",
            name: name.into(),
            compress: Options([common, 1, 0, stages, level, 0, 0, 0]),
            // Naming the mode lets the decoder skip the kernels of the other.
            decompress: Options([0, common, 1, 0, 0, 0, 0, 0]),
        });
    }
    let types = [("signed", signed), ("unsigned", unsigned)]
        .into_iter()
        .chain(is_float.then_some(("float", float)));
    for (name, data_type) in types {
        all.extend([("", 0), (" sparse", 1)].map(|(suffix, algorithm)| Setting {
            family: "Bitcomp",
            name: format!("{name}{suffix}"),
            compress: Options([algorithm | data_type << 32, 0, 0, 0, 0, 0, 0, 0]),
            decompress: Options([0; 8]),
        }));
    }
    all
}

/// The entropy coders and the general codecs, with their defaults.
pub(crate) fn for_bytes() -> Vec<Setting> {
    // The decoder of ANS is told that the type is unknown.
    let options = [("ANS", 0, 0xff << 32), ("Zstd", 0, 0), ("Gdeflate", 1, 0)];
    let setting = |(family, compress, decompress)| Setting {
        family,
        name: "default".into(),
        compress: Options([compress, 0, 0, 0, 0, 0, 0, 0]),
        decompress: Options([decompress, 0, 0, 0, 0, 0, 0, 0]),
    };
    options.map(setting).into()
}

/// One setting's result on one column.
#[derive(Debug, Clone)]
pub(crate) struct Trial {
    pub(crate) family: &'static str,
    pub(crate) setting: String,
    pub(crate) ratio: f64,
    pub(crate) encode_seconds: f64,
    pub(crate) decode_seconds: f64,
}

/// The fastest of the settings that compress about as well as nvCOMP can, or as well as `ours`:
/// within a fifth of the lesser of those ratios.
pub(crate) fn best(trials: &[Trial], ours: f64, seconds: impl Fn(&Trial) -> f64) -> Option<&Trial> {
    let least = 0.8 * trials.iter().map(|trial| trial.ratio).fold(0.0, f64::max).min(ours);
    trials
        .iter()
        .filter(|trial| trial.ratio >= least)
        .min_by(|a, b| seconds(a).total_cmp(&seconds(b)))
}

pub(crate) struct Nvcomp(Library);

fn succeeded(status: c_int) -> Result<()> {
    ensure!(status == 0, "nvCOMP's error {status}");
    Ok(())
}

impl Nvcomp {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        // SAFETY: the user names this as nvCOMP.
        let library = unsafe { Library::new(path) }?;
        let mut properties = [0u32; 2];
        // SAFETY: this is its signature, in every version.
        succeeded(unsafe {
            library.get::<unsafe extern "C" fn(*mut [u32; 2]) -> c_int>("nvcompGetProperties")?(
                &mut properties,
            )
        })?;
        ensure!(
            properties[0] / 1000 == 6,
            "its version is {}, and its calls are not those of 6",
            properties[0]
        );
        Ok(Self(library))
    }

    /// Tries every setting at several chunk sizes, and verifies each.
    pub(crate) fn trials(
        &self,
        meter: &Meter,
        values: &DeviceBuffer,
        settings: Vec<Setting>,
    ) -> Vec<Trial> {
        let mut trials = Vec::new();
        for setting in settings {
            for chunk in [16 << 10, 64 << 10, 512 << 10] {
                match self.trial(meter, values, &setting, chunk) {
                    Ok(trial) => trials.push(trial),
                    Err(error) => {
                        eprintln!("skipping {} {}: {error}", setting.family, setting.name)
                    }
                }
            }
        }
        trials
    }

    fn trial(
        &self,
        meter: &Meter,
        values: &DeviceBuffer,
        setting: &Setting,
        chunk: usize,
    ) -> Result<Trial> {
        let gpu = &meter.gpu;
        let len = values.len();
        let count = len.div_ceil(chunk);
        let stream = gpu.stream().cu_stream().cast();
        let name = |call| format!("nvcompBatched{}{call}", setting.family);
        let (mut max_size, mut temp_sizes) = (0, [0; 2]);
        // SAFETY: these are the signatures of nvCOMP 6's headers.
        let (compress, decompress) = unsafe {
            succeeded(self.0.get::<MaxSize>(name("CompressGetMaxOutputChunkSize"))?(
                chunk,
                setting.compress,
                &mut max_size,
            ))?;
            succeeded(self.0.get::<TempSize>(name("CompressGetTempSize"))?(
                count,
                chunk,
                setting.compress,
                &mut temp_sizes[0],
                len,
                stream,
            ))?;
            succeeded(self.0.get::<TempSize>(name("DecompressGetTempSize"))?(
                count,
                chunk,
                setting.decompress,
                &mut temp_sizes[1],
                len,
                stream,
            ))?;
            (
                self.0.get::<Compress>(name("CompressAsync"))?,
                self.0.get::<Decompress>(name("DecompressAsync"))?,
            )
        };

        // Its chunks stay where they fall, at their worst-case distance: packing them is not timed.
        let pitch = max_size.next_multiple_of(256);
        let packed = gpu.alloc(count * pitch)?;
        let decoded = meter.poisoned(len)?;
        let list = |entry: &dyn Fn(usize) -> u64| {
            gpu.upload_bytes(bytemuck::cast_slice(&Vec::from_iter((0..count).map(entry))))
        };
        let starts = |buffer: &DeviceBuffer, pitch: usize| {
            list(&|index| buffer.address() + (index * pitch) as u64)
        };
        let buffers = [
            starts(values, chunk)?,
            starts(&packed, pitch)?,
            starts(&decoded, chunk)?,
            list(&|index| chunk.min(len - index * chunk) as u64)?,
            gpu.alloc(8 * count)?,
            gpu.alloc(8 * count)?,
            gpu.alloc(4 * count)?,
            gpu.alloc(temp_sizes[0].max(temp_sizes[1]))?,
        ];
        let [inputs, chunks, outputs, sizes, chunk_sizes, output_sizes, statuses, temp] =
            buffers.each_ref().map(DeviceBuffer::address);

        let encode_seconds = meter.time_call(3, || {
            // SAFETY: each list has `count` entries, and each buffer the size that nvCOMP asked for.
            succeeded(unsafe {
                compress(
                    inputs,
                    sizes,
                    chunk,
                    count,
                    temp,
                    temp_sizes[0],
                    chunks,
                    chunk_sizes,
                    setting.compress,
                    statuses,
                    stream,
                )
            })
        })?;
        let decode_seconds = meter.time_call(3, || {
            // SAFETY: as above.
            succeeded(unsafe {
                decompress(
                    chunks,
                    chunk_sizes,
                    sizes,
                    output_sizes,
                    count,
                    temp,
                    temp_sizes[1],
                    outputs,
                    setting.decompress,
                    statuses,
                    stream,
                )
            })
        })?;
        meter.verify(&decoded, values)?;
        let stored: u64 =
            bytemuck::pod_collect_to_vec::<u8, u64>(&gpu.download_bytes(&buffers[4])?).iter().sum();
        let family = setting.family;
        let setting = format!("{family} {} {}K", setting.name, chunk >> 10);
        Ok(Trial {
            family,
            setting,
            ratio: len as f64 / stored as f64,
            encode_seconds,
            decode_seconds,
        })
    }
}
