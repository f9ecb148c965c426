//! LC pipelines, and the other streams in blocks. Each pipeline is compiled, so they run in parallel.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_array::{Array, ArrayRef, Decimal128Array, StringArray, UInt8Array, UInt32Array};
use arrow_schema::{DataType, Field};
use fletch_codec::layout::{Blocks, Body, Codec, Delegate, Quantizer, ROW_GROUP_ROWS, StreamForm};
use fletch_codec::lc::{BLOCK, Component, Pipeline};
use fletch_codec::{CompressedColumn, Encoding, Profile, WriteOptions};
use fletch_kernels::{Error, Gpu};
use proptest::prelude::*;
use proptest::sample::select;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};
use rayon::prelude::*;

use crate::damage::tamper;
use crate::decode::check_access;
use crate::encode::{check, numeric_types};
use crate::generate::{any_len, any_type, array};
use crate::{compress, config, gpu};

fn lc(stages: &str) -> Encoding {
    Encoding::Lc(stages.parse().unwrap())
}

/// Stretches of zeros, of repeats, of small numbers of either sign, of slopes and of noise, in words
/// of `size` bytes. They give every reducer something to keep and something to leave out.
fn stretches(size: usize, len: usize, rng: &mut SmallRng) -> UInt8Array {
    let mut bytes = Vec::<u8>::new();
    let mut word = 0u64;
    let longest = 1 << rng.random_range(1..11);
    let unused = 64 - rng.random_range(1..=8 * size);
    let kinds = rng.random_range(3..=6);
    while bytes.len() < len {
        let kind = rng.random_range(0..kinds);
        for _ in 0..rng.random_range(1..=longest) {
            let small = rng.random::<u64>() >> unused;
            word = [0, word, small, !small, word.wrapping_add(small), rng.random()][kind];
            bytes.extend(&word.to_le_bytes()[..size]);
        }
    }
    bytes.truncate(len);
    bytes.into()
}

fn blocks_of(column: &CompressedColumn) -> &Blocks {
    let Body::Fixed(limbs) = &column.chunks()[0].node().body else { panic!("not fixed") };
    let StreamForm::Blocks(blocks) = &limbs[0].ints.stream.form else { panic!("not in blocks") };
    blocks
}

fn decode(gpu: &Gpu, column: &CompressedColumn) -> fletch_kernels::Result<ArrayRef> {
    gpu.download(&gpu.decode(&gpu.load(column)?)?)
}

/// Damages the index of the blocks, or one of them: mostly its end, where a reducer's counts are.
fn check_damage(gpu: &Gpu, column: &CompressedColumn, rng: &mut SmallRng) {
    let Blocks { ends, bytes, codec: Codec::Lc { skipped, .. }, .. } = blocks_of(column) else {
        panic!("not LC")
    };
    let reach = *[2, 5, 40, 400].choose(rng).unwrap();
    let at = match rng.random_range(0..8) {
        0 => ends.offset + rng.random_range(0..ends.len),
        1 => skipped.offset + rng.random_range(0..skipped.len),
        _ => bytes.offset + bytes.len - rng.random_range(1..=bytes.len.min(reach)),
    };
    let flip = *[1 << rng.random_range(0..8), rng.random()].choose(rng).unwrap();
    let tampered = tamper(column, 0, |segment| segment[at] ^= flip).unwrap();
    match (decode(gpu, &tampered), tampered.decode()) {
        (Ok(ours), Ok(theirs)) => assert!(ours == theirs, "byte {at} ^ {flip}"),
        (Ok(_), Err(error)) => panic!("only the CPU saw that {error}"),
        (Err(error), _) => assert!(matches!(error, Error::Corrupt(_)), "{error}"),
    }
}

/// Runs `check` on each item, with a stream and a seed of its own, and names the one that fails.
fn each<T: std::fmt::Debug + Sync>(items: &[T], check: impl Fn(&Gpu, &T, &mut SmallRng) + Sync) {
    struct Named<T: std::fmt::Debug>(T);
    impl<T: std::fmt::Debug> Drop for Named<T> {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("that was {:?}", self.0);
            }
        }
    }
    let gpu = gpu();
    items.par_iter().enumerate().with_max_len(1).for_each(|(seed, item)| {
        let _named = Named(item);
        check(&gpu.fork().unwrap(), item, &mut SmallRng::seed_from_u64(seed as u64));
    });
}

fn every_component(size: usize) {
    let components: Vec<_> = Component::all().filter(|stage| stage.word_size() == size).collect();
    each(&components, |gpu, &stage, rng| {
        let encoding = Encoding::Lc(Pipeline::try_new(&[stage]).unwrap());
        let mut below = |limit| rng.random_range(1..limit);
        let lens = [
            size - 1,
            below(70),
            below(600),
            below(BLOCK),
            2 * BLOCK - below(40),
            4 * BLOCK + below(BLOCK),
        ];
        for len in lens {
            let array = stretches(size, len, rng);
            let column = check(gpu, &array, encoding);
            assert!(*decode(gpu, &column).unwrap() == array, "at {len} bytes");
            if stage.is_reducer() && (1..2 * BLOCK).contains(&len) {
                (0..5).for_each(|_| check_damage(gpu, &column, rng));
            }
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn every_component_of_1_byte() {
    every_component(1);
}

#[test]
#[ignore = "needs a GPU"]
fn every_component_of_2_bytes() {
    every_component(2);
}

#[test]
#[ignore = "needs a GPU"]
fn every_component_of_4_bytes() {
    every_component(4);
}

#[test]
#[ignore = "needs a GPU"]
fn every_component_of_8_bytes() {
    every_component(8);
}

#[test]
#[ignore = "needs a GPU"]
fn random_pipelines_on_any_numbers() {
    let rng = &mut SmallRng::seed_from_u64(7);
    let case = |index: usize| {
        let stages = (0..2 + index % 7).map(|_| Component::all().choose(rng).unwrap());
        let pipeline = Pipeline::try_new(&stages.collect::<Vec<_>>()).unwrap();
        (pipeline, numeric_types().choose(rng).unwrap().clone())
    };
    each(&(0..21).map(case).collect::<Vec<_>>(), |gpu, (pipeline, data_type), rng| {
        for longest in [50, 3000, 12_000] {
            let array = array(data_type, rng.random_range(1..longest), rng);
            let column = check(gpu, &array, Encoding::Lc(*pipeline));
            check_access(gpu, &column, &array, rng);
            (0..3).for_each(|_| check_damage(gpu, &column, rng));
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn decimals_widen_chunk_by_chunk() {
    let gpu = gpu();
    let rng = &mut SmallRng::seed_from_u64(7);
    let value =
        |row: usize| if row == ROW_GROUP_ROWS - 5 { -1 << 100 } else { 9 - row as i128 % 999 };
    let array = Decimal128Array::from_iter_values((0..ROW_GROUP_ROWS + 5001).map(value));
    check_access(&gpu, &check(&gpu, &array, lc("DIFFMS_8 CLOG_8")), &array, rng);
}

#[test]
#[ignore = "needs a GPU"]
fn only_what_cannot_decode_in_place_is_inflated() {
    let gpu = gpu();
    let numbers = UInt32Array::from_iter_values(0..9000);
    let text = StringArray::from_iter_values((0..9000).map(|row| format!("row {row}")));
    let cases: [(&dyn Array, _, _); 3] = [
        (&numbers, lc("RLE_1"), (false, false)),
        (&text, lc("RLE_1"), (true, false)),
        (&numbers, Encoding::Zstd, (true, true)),
    ];
    for (array, encoding, expected) in cases {
        let column = gpu.load(&compress(array, Some(encoding), 5000).unwrap()).unwrap();
        assert_eq!(
            (column.inflated_bytes() > 0, column.inflated_on_host()),
            expected,
            "{encoding}"
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_damaged_block_spoils_only_its_own_rows() {
    let gpu = gpu();
    let array = UInt32Array::from_iter_values((0..20_000).map(|row| row / 1000));
    let column = compress(&array, Some(lc("RLE_4")), 10_000).unwrap();
    let Body::Fixed(limbs) = &column.chunks()[1].node().body else { panic!("not fixed") };
    let StreamForm::Blocks(Blocks { bytes, .. }) = &limbs[0].ints.stream.form else {
        panic!("not in blocks")
    };
    let tampered = tamper(&column, 1, |segment| segment[bytes.offset + bytes.len - 1] ^= 1);
    let column = gpu.load(&tampered.unwrap()).unwrap();
    let take =
        |row: u32| gpu.download(&gpu.take(&column, &gpu.upload(&UInt32Array::from(vec![row]))?)?);

    let message =
        "column \"x\": damaged data in row group 1: an LC block does not decode to its length";
    assert_eq!(*take(10_000 + 8191).unwrap(), UInt32Array::from(vec![18]));
    assert_eq!(take(10_000 + 8192).unwrap_err().to_string(), message);
    assert_eq!(gpu.check(&gpu.decode(&column).unwrap()).unwrap_err().to_string(), message);
}

fn small(array: &dyn Array, group_rows: usize) -> CompressedColumn {
    let options =
        WriteOptions::default().with_profile(Profile::Small).with_row_group_rows(group_rows);
    CompressedColumn::encode_field(Field::new("x", array.data_type().clone(), true), array, options)
        .unwrap()
}

/// Gives each chunk the next of its encodings.
#[derive(Debug)]
struct InTurn(Vec<Encoding>, AtomicUsize);

impl Delegate for InTurn {
    fn encode(
        &self,
        pieces: &[ArrayRef],
        _: Option<Encoding>,
        _: Option<Quantizer>,
    ) -> io::Result<Option<Vec<u8>>> {
        let encoding = self.0[self.1.fetch_add(1, Ordering::Relaxed) % self.0.len()];
        let column = CompressedColumn::encode(&pieces[0], Some(encoding)).unwrap();
        Ok(Some(column.chunks()[0].bytes().to_vec()))
    }
}

#[test]
#[ignore = "needs a GPU"]
fn chunks_of_a_column_may_differ() {
    let gpu = gpu();
    let rng = &mut SmallRng::seed_from_u64(7);
    let encodings = vec![lc("RLE_1"), Encoding::Pafl, lc("DIFFMS_2 RAZE_2"), Encoding::Zstd];
    for data_type in [DataType::Int16, DataType::Float64, DataType::Decimal256(76, 0)] {
        let options = WriteOptions::default()
            .with_row_group_rows(2501)
            // Then the delegate gets every chunk, whatever its size.
            .with_encoding("x", Encoding::Zstd)
            .with_delegate(Arc::new(InTurn(encodings.clone(), AtomicUsize::new(0))));
        let array = array(&data_type, 12_000, rng);
        let field = Field::new("x", data_type, true);
        let column = CompressedColumn::encode_field(field, &array, options).unwrap();
        assert!(column.chunks()[2].encodings().contains("lc:DIFFMS_2 RAZE_2"));
        (0..3).for_each(|_| check_access(&gpu, &column, &array, rng));
    }
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    #[ignore = "needs a GPU"]
    fn any_type_in_blocks(
        data_type in any_type(),
        encoding in select(vec![Encoding::Zstd, lc("RLE_1"), lc("DIFFMS_2 RAZE_2")]),
        len in any_len(),
        groups in 1..4usize,
        seed: u64,
    ) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let array = array(&data_type, len, rng);
        if let Some(column) = compress(&array, Some(encoding), len / groups + 1) {
            check_access(&gpu(), &column, &array, rng);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn profile_small() {
    let item = Arc::new(Field::new_list_field(DataType::Int16, true));
    let types = [
        DataType::Int64,
        DataType::Float32,
        DataType::Decimal128(38, 0),
        DataType::Utf8,
        DataType::BinaryView,
        DataType::List(item),
    ];
    each(&types.iter().cycle().take(24).collect::<Vec<_>>(), |gpu, data_type, rng| {
        let array = array(data_type, rng.random_range(5000..12_000), rng);
        check_access(gpu, &small(&array, 7001), &array, rng);
    });
}
