//! The kernels' sources, and the variants in which they are compiled.

use arrow_schema::DataType;
use fletch_codec::layout::Half;
use fletch_codec::lc::Pipeline;

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../cuda/", $name)))),*]
    };
}

/// The path and the text of each CUDA file. Your own kernels include `fletch.cuh`.
pub const HEADERS: &[(&str, &str)] = embed![
    "codec/alp.cuh",
    "codec/bricks/cursor.cuh",
    "codec/bricks/grid.cuh",
    "codec/decode/bricks.cu",
    "codec/decode/lc.cu",
    "codec/decode/mask.cu",
    "codec/decode/strings.cu",
    "codec/decode/values.cu",
    "codec/delta.cuh",
    "codec/encode/alp.cuh",
    "codec/encode/analyse.cuh",
    "codec/encode/bricks.cu",
    "codec/encode/crc.cuh",
    "codec/encode/job.cuh",
    "codec/encode/lc.cu",
    "codec/encode/pack.cuh",
    "codec/encode/pieces.cuh",
    "codec/encode/plan.cuh",
    "codec/encode/quantize.cuh",
    "codec/encode/quantized.cu",
    "codec/encode/range.cu",
    "codec/encode/segment.cuh",
    "codec/encode/source.cuh",
    "codec/encode/tiers.cu",
    "codec/encode/values.cu",
    "codec/encode/write.cuh",
    "codec/ints.cuh",
    "codec/layout.cuh",
    "codec/lc/bitmap.cuh",
    "codec/lc/bits.cuh",
    "codec/lc/block.cuh",
    "codec/lc/chunk.cuh",
    "codec/lc/clog.cuh",
    "codec/lc/eliminate.cuh",
    "codec/lc/mutators.cuh",
    "codec/lc/pipeline.cuh",
    "codec/lc/rle.cuh",
    "codec/lc/shufflers.cuh",
    "codec/lc/strip.cuh",
    "codec/mask.cuh",
    "codec/pack.cuh",
    "codec/patch.cuh",
    "codec/quantized.cuh",
    "codec/repack.cu",
    "codec/stream.cuh",
    "codec/strings/entries.cuh",
    "codec/strings/one_row.cuh",
    "codec/strings/onpair.cuh",
    "codec/strings/prefixes.cuh",
    "codec/strings/rows.cuh",
    "codec/strings/stage.cuh",
    "codec/strings/template.cuh",
    "codec/strings/text.cuh",
    "codec/take/bricks.cu",
    "codec/take/indices.cuh",
    "codec/take/lc.cu",
    "codec/take/mask.cu",
    "codec/take/strings.cu",
    "codec/take/values.cu",
    "codec/tiers.cuh",
    "codec/values.cuh",
    "device/tuning.cuh",
    "device/warp.cuh",
    "fletch.cuh",
    "query/arguments.cuh",
    "query/atomic.cuh",
    "query/calendar.cuh",
    "query/filter.cu",
    "query/grouped.cu",
    "query/groups.cuh",
    "query/inputs.cuh",
    "query/list_rows.cu",
    "query/operators.cuh",
    "query/states.cuh",
    "query/text.cuh",
    "query/total.cu",
    "relational/fold.cu",
    "relational/formulas.cuh",
    "relational/pieces.cuh",
    "relational/rows.cu",
    "relational/sort.cu",
    "relational/table.cu",
    "relational/unpack_entries.cu",
    "relational/unpack_mask.cu",
    "relational/unpack_texts.cu",
    "relational/unpack_values.cu",
    "relational/vector.cuh",
];

/// A stored value's bytes, and how many times larger it is in Arrow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Word {
    pub(crate) stored: usize,
    pub(crate) widen: usize,
}

impl Word {
    fn all() -> [Self; 8] {
        [(1, 1), (2, 1), (4, 1), (8, 1), (8, 2), (8, 4), (16, 1), (16, 2)]
            .map(|(stored, widen)| Self { stored, widen })
    }
}

/// What a decoder handles beyond bare streams. Less takes fewer registers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Features {
    Streams = 0,
    Maps = 2,
    MapsAndSpreads = 3,
    MapsAndTiers = 6,
    All = 15,
}

impl Features {
    /// The least that has both.
    pub(crate) fn and(self, other: Self) -> Self {
        let bits = self as u8 | other as u8;
        Self::EACH.into_iter().find(|&set| set as u8 & bits == bits).unwrap_or(Self::All)
    }

    const EACH: [Self; 5] =
        [Self::Streams, Self::Maps, Self::MapsAndSpreads, Self::MapsAndTiers, Self::All];
}

/// Which kernels encode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Method {
    Scheme,
    Alp,
    Quantized,
    Lc(Pipeline),
    Bricks,
    Tiers,
}

/// One unit of compilation. Widths and stream options are run-time values, so a column needs one
/// or two of these whatever its chunks hold, and one for each of its LC pipelines.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Module {
    DecodeValues(Word, Features),
    DecodeBricks(Word),
    DecodeMask,
    /// With `MapsAndSpreads`, or with `All`.
    DecodeStrings(Features),
    /// For integers of so many bytes.
    Repack(u8),
    DecodeLc(Pipeline),
    TakeValues {
        word: Word,
        flat: bool,
    },
    TakeBricks(Word),
    TakeMask,
    TakeStrings,
    TakeLc(Pipeline),
    Encode(Word, Method),
    Range(Word, Option<Half>),
    ListRows,
    /// For values that are stored in so many bytes.
    UnpackValues(u8),
    UnpackMask,
    UnpackEntries,
    UnpackTexts,
    Rows,
    Table,
    Fold,
    Sort,
}

/// A module's file, the macros that pick its variant, and a name for both.
struct Source {
    file: &'static str,
    name: String,
    macros: String,
}

impl Source {
    fn of(name: &str, file: &'static str) -> Self {
        Self { file, name: name.into(), macros: String::new() }
    }

    fn word(mut self, Word { stored, widen }: Word) -> Self {
        let bits = 8 * stored;
        self.name += &format!("_u{bits}x{widen}");
        self.macros += &format!("#define VALUE u{bits}\n#define WIDEN {widen}\n");
        self
    }

    fn option(mut self, name: &str, value: u8) -> Self {
        self.name += &format!("_{value}");
        self.macros += &format!("#define {name} {value}\n");
        self
    }

    fn pipeline(mut self, pipeline: Pipeline) -> Self {
        let mut types = Vec::new();
        let mut codes = Vec::new();
        for stage in pipeline.stages() {
            self.name += &format!("-{stage}");
            types.push(format!("{}<u{}>", stage.family(), 8 * stage.word_size()));
            codes.push(stage.code().to_string());
        }
        let types = types.join(", ");
        let codes = codes.join(", ");
        self.macros += &format!("#define STAGES {types}\n#define STAGE_CODES {codes}\n");
        self
    }
}

impl Module {
    /// Its name, and its source: some definitions, and a file to include.
    pub(crate) fn source(self) -> (String, String) {
        let of = Source::of;
        let Source { file, name, macros } = match self {
            Self::DecodeValues(word, features) => of("decode_values", "codec/decode/values")
                .word(word)
                .option("FEATURE_SET", features as u8),
            Self::DecodeBricks(word) => of("decode_bricks", "codec/decode/bricks").word(word),
            Self::TakeBricks(word) => of("take_bricks", "codec/take/bricks").word(word),
            Self::DecodeMask => of("decode_mask", "codec/decode/mask"),
            Self::DecodeStrings(features) => {
                of("decode_strings", "codec/decode/strings").option("FEATURE_SET", features as u8)
            }
            Self::Repack(size) => {
                of("repack", "codec/repack").word(Word { stored: size.into(), widen: 1 })
            }
            Self::DecodeLc(pipeline) => of("decode_lc", "codec/decode/lc").pipeline(pipeline),
            Self::TakeValues { word, flat } => {
                of("take_values", "codec/take/values").word(word).option("FLAT", flat.into())
            }
            Self::ListRows => of("list_rows", "query/list_rows"),
            Self::UnpackValues(size) => of("unpack_values", "relational/unpack_values")
                .word(Word { stored: size.into(), widen: 1 }),
            Self::UnpackMask => of("unpack_mask", "relational/unpack_mask"),
            Self::UnpackEntries => of("unpack_entries", "relational/unpack_entries"),
            Self::UnpackTexts => of("unpack_texts", "relational/unpack_texts"),
            Self::Rows => of("rows", "relational/rows"),
            Self::Table => of("table", "relational/table"),
            Self::Fold => of("fold", "relational/fold"),
            Self::Sort => of("sort", "relational/sort"),
            Self::TakeMask => of("take_mask", "codec/take/mask"),
            Self::TakeStrings => of("take_strings", "codec/take/strings"),
            Self::TakeLc(pipeline) => of("take_lc", "codec/take/lc").pipeline(pipeline),
            Self::Encode(word, Method::Scheme) => {
                of("encode", "codec/encode/values").word(word).option("IS_ALP", 0)
            }
            Self::Encode(word, Method::Alp) => {
                of("encode", "codec/encode/values").word(word).option("IS_ALP", 1)
            }
            Self::Encode(word, Method::Quantized) => {
                of("encode_quantized", "codec/encode/quantized").word(word)
            }
            Self::Encode(word, Method::Lc(pipeline)) => {
                of("encode_lc", "codec/encode/lc").word(word).pipeline(pipeline)
            }
            Self::Encode(word, Method::Bricks) => {
                of("encode_bricks", "codec/encode/bricks").word(word)
            }
            Self::Encode(word, Method::Tiers) => {
                of("encode_tiers", "codec/encode/tiers").word(word)
            }
            Self::Range(word, half) => of("range", "codec/encode/range")
                .word(word)
                .option("HALF", half.map_or(0, |half| half as u8 + 1)),
        };
        (name, format!("{macros}#include \"{file}.cu\"\n"))
    }
}

/// The name and the source of everything that this crate compiles, but for LC pipelines, and
/// with only a few of the kernels that queries generate. They are for building it ahead of time or with
/// another compiler, and include the [`HEADERS`].
pub fn kernel_sources() -> Vec<(String, String)> {
    use Module::*;
    let mut all = vec![DecodeMask, TakeMask, TakeStrings, ListRows];
    all.extend([Features::MapsAndSpreads, Features::All].map(DecodeStrings));
    all.extend([1, 2, 4, 8].map(Repack));
    all.extend([UnpackMask, UnpackEntries, UnpackTexts, Rows, Table, Fold, Sort]);
    all.extend([1, 2, 4, 8, 16].map(UnpackValues));
    let halves = Word { stored: 2, widen: 1 };
    all.extend([Half::Float16, Half::BFloat16].map(|half| Range(halves, Some(half))));
    for word in Word::all() {
        all.extend(Features::EACH.map(|features| DecodeValues(word, features)));
        all.extend([false, true].map(|flat| TakeValues { word, flat }));
        all.push(Encode(word, Method::Scheme));
        if matches!(word, Word { stored: 4 | 8, widen: 1 }) {
            all.extend([Encode(word, Method::Alp), Encode(word, Method::Quantized)]);
            all.extend([Encode(word, Method::Bricks), Range(word, None)]);
        }
        all.extend([DecodeBricks(word), TakeBricks(word)]);
        if let Word { stored: 2 | 4, .. } = word {
            all.push(Encode(word, Method::Tiers));
        }
    }
    all.into_iter().map(Module::source).chain(crate::query::samples()).collect()
}

/// The same for one pipeline: what decodes it, takes rows of it, and encodes `data_type` with it.
pub fn pipeline_sources(pipeline: Pipeline, data_type: &DataType) -> Vec<(String, String)> {
    let fits = |word: &Word| Some(word.stored * word.widen) == data_type.primitive_width();
    let encoders =
        Word::all().into_iter().filter(fits).map(|word| Module::Encode(word, Method::Lc(pipeline)));
    let all = [Module::DecodeLc(pipeline), Module::TakeLc(pipeline)].into_iter().chain(encoders);
    all.map(Module::source).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_included_file_is_embedded() {
        let mut sources = kernel_sources();
        sources.extend(pipeline_sources("RLE_1".parse().unwrap(), &DataType::Int8));
        let texts =
            HEADERS.iter().map(|header| header.1).chain(sources.iter().map(|source| &*source.1));
        for included in texts.flat_map(str::lines).filter_map(|line| line.strip_prefix("#include "))
        {
            assert!(
                HEADERS.iter().any(|header| header.0 == included.trim_matches('"')),
                "{included}"
            );
        }
    }
}
