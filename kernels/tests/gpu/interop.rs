//! Living beside other GPU code: its kernels, its streams, its arrays and its appetite for memory.

use std::ffi::c_void;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int32Type};
use arrow_array::{Array, Float32Array, Int32Array, StringViewArray};
use arrow_schema::DataType;
use fletch_codec::{CompressedColumn, Encoding, ErrorBound};
use fletch_kernels::cudarc::driver::{LaunchConfig, PushKernelArg, sys};
use fletch_kernels::{ArrowDeviceArray, DeviceArray, DeviceBuffer, Error};
use proptest::prelude::*;
use proptest::sample::select;
use rand::SeedableRng;
use rand::rngs::SmallRng;

use crate::generate::{any_len, any_type, array};
use crate::model::assert_same;
use crate::{compress, config, gpu, gpu_alone, lossy};

fn blocks(count: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (count, 1, 1), block_dim: (128, 1, 1), shared_mem_bytes: 0 }
}

/// Writes a Decimal128 column out twice: by tile, and then by value.
const COPY_DECIMALS: &str = r#"
#include "fletch.cuh"
using namespace fletch;
FLETCH_KERNEL(128, 1) copy_decimals(const ColumnView column, u128* out) {
  FLETCH_SHARED TileScratch<u128> scratch[4];
  for (u32 tile = warp_index(); tile < tile_count(column, block_index()); tile += 4) {
    for_each_in_tile<u128>(column, block_index(), tile, scratch[warp_index()], [&](u64 row, u128 x, bool valid) {
      out[row] = valid ? x : 0;
    });
  }
  for (u64 row = 50 * thread_index(); row < column.rows && block_index() == 0; row += 50 * 128) {
    out[column.rows + row / 50] = is_valid(column, row) ? value<u128>(column, row) : 0;
  }
}"#;

proptest! {
    #![proptest_config(config(60))]

    #[test]
    #[ignore = "needs a GPU"]
    fn the_example_kernels_sum_a_packed_column(encoding in prop::option::of(prop_oneof![3 => select(Encoding::ALL), 1 => Just("lc:RLE_1".parse().unwrap())]), len in 1..6000usize, seed: u64) {
        let gpu = gpu();
        let array = array(&DataType::Int32, len, &mut SmallRng::seed_from_u64(seed));
        let Some(column) = compress(&array, encoding, 2500) else { return Ok(()) };
        let module = gpu.load_source(include_str!("../../examples/sum.cu")).unwrap();
        let column = gpu.load(&column).unwrap();
        let view = gpu.view(&column).unwrap();
        let by_tile = gpu.alloc(8 * 4 * view.chunk_count() as usize).unwrap();
        let by_value = gpu.alloc(8 * 128).unwrap();
        let [sum_tiles, sum_values] = ["sum_tiles", "sum_values"].map(|name| module.load_function(name).unwrap());
        // SAFETY: these are the kernels' arguments, and the buffers hold a sum for each warp and thread.
        unsafe {
            gpu.stream().launch_builder(&sum_tiles).arg(&view).arg(&by_tile.address()).launch(blocks(view.chunk_count())).unwrap();
            gpu.stream().launch_builder(&sum_values).arg(&view).arg(&7u64).arg(&by_value.address()).launch(blocks(1)).unwrap();
        }
        gpu.check_views(&column).unwrap();
        for (sums, step) in [(by_tile, 1), (by_value, 7)] {
            let sums: Vec<i64> = bytemuck::pod_collect_to_vec(&gpu.download_bytes(&sums).unwrap());
            let expected: i64 = array.as_primitive::<Int32Type>().iter().step_by(step).flatten().map(i64::from).sum();
            prop_assert_eq!(sums.iter().sum::<i64>(), expected);
        }
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_view_widens_decimals(encoding in select(vec![None, "lc:RLE_1".parse().ok()]), len in 1..4000usize, seed: u64) {
        let gpu = gpu();
        let array = array(&DataType::Decimal128(38, 0), len, &mut SmallRng::seed_from_u64(seed));
        let column = gpu.load(&compress(&array, encoding, 2048).unwrap()).unwrap();
        let view = gpu.view(&column).unwrap();
        let out = gpu.alloc(16 * (len + len.div_ceil(50))).unwrap();
        let kernel = gpu.load_source(COPY_DECIMALS).unwrap().load_function("copy_decimals").unwrap();
        // SAFETY: these are the kernel's arguments, and `out` holds what it writes.
        unsafe { gpu.stream().launch_builder(&kernel).arg(&view).arg(&out.address()).launch(blocks(view.chunk_count())) }.unwrap();
        let values = array.as_primitive::<Decimal128Type>().iter().map(Option::unwrap_or_default);
        let found: Vec<i128> = bytemuck::pod_collect_to_vec(&gpu.download_bytes(&out).unwrap());
        prop_assert!(found.into_iter().eq(values.clone().chain(values.step_by(50))));
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn arrays_cross_the_c_interface_without_a_copy(data_type in any_type(), len in any_len(), seed: u64) {
        let producer = gpu();
        let consumer = gpu();
        let array = array(&data_type, len, &mut SmallRng::seed_from_u64(seed));
        let decoded = producer.decode(&producer.load(&compress(&array, None, 1500).unwrap()).unwrap()).unwrap();
        let start = len / 3;
        let count = len / 2;
        let addresses = |array: &DeviceArray| array.buffers().iter().map(DeviceBuffer::address).collect::<Vec<_>>();
        let exported = producer.export(&decoded.slice(start, count)).unwrap();
        let before = addresses(&decoded);
        drop(decoded);
        // SAFETY: it was exported with this type.
        let imported = unsafe { consumer.import(exported, &data_type) }.unwrap();
        prop_assert_eq!(addresses(&imported), before);
        assert_same(&consumer.download(&imported).unwrap(), &array.slice(start, count));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn an_export_has_the_layout_of_the_specification() {
    let gpu = gpu();
    let owner = Arc::new(());
    let memory = gpu.upload_bytes(&[1; 40]).unwrap();
    // SAFETY: `memory` outlives all uses of its bytes.
    let values = unsafe { DeviceBuffer::from_raw(&gpu, memory.address(), 40, owner.clone()) };
    let mut exported = gpu
        .export(&DeviceArray::from_values(DataType::Int32, values, None).unwrap().slice(2, 7))
        .unwrap();
    assert_eq!(size_of_val(&exported), 128);
    // SAFETY: the struct is 16 words, of which the sixth points to the two buffers. The half word
    // after the device's type is padding, and is not read.
    unsafe {
        let words = (&raw const exported).cast::<u64>();
        assert_eq!(words.cast::<[u64; 5]>().read(), [7, 0, 2, 2, 0]);
        assert_eq!((words.add(5).read() as *const [u64; 2]).read(), [0, memory.address()]);
        assert_eq!((words.add(10).read(), words.add(11).cast::<i32>().read()), (0, 2));
        assert!(!(words.add(12).read() as *const *const c_void).read().is_null());
    }
    // SAFETY: it is a valid array.
    let moved = unsafe { ArrowDeviceArray::from_raw(&raw mut exported) };
    // SAFETY: a released array is refused before anything is read.
    assert!(unsafe { gpu.import(exported, &DataType::Int32) }.is_err());
    assert_eq!(Arc::strong_count(&owner), 2);
    drop(moved);
    assert_eq!(Arc::strong_count(&owner), 1);
}

#[test]
#[ignore = "needs a GPU"]
fn the_host_can_read_the_sizes_of_exported_views() {
    let gpu = gpu();
    let views = StringViewArray::from(vec!["too long to stand in its view"; 3]);
    let exported = gpu.export(&gpu.upload(&views).unwrap()).unwrap();
    // SAFETY: the sixth word points to the validity, the views, the one data buffer and its size.
    let size = unsafe {
        (&raw const exported).cast::<*const *const usize>().add(5).read().add(3).read().read()
    };
    assert_eq!(size, views.data_buffers()[0].len());
}

#[test]
#[ignore = "needs a GPU"]
fn a_pinned_source_is_free_once_it_is_uploaded() {
    let gpu = gpu();
    // SAFETY: it is filled before it is read.
    let mut pinned = unsafe { gpu.stream().context().alloc_pinned::<u8>(64 << 20) }.unwrap();
    let source = pinned.as_mut_slice().unwrap();
    source.fill(1);
    let buffer = gpu.upload_bytes(source).unwrap();
    source[(64 << 20) - 1] = 2;
    assert!(!gpu.download_bytes(&buffer).unwrap().contains(&2));
}

#[test]
#[ignore = "needs a GPU"]
fn a_view_of_the_wrong_width_is_reported() {
    let gpu = gpu();
    let column = gpu.load(&compress(&Int32Array::from(vec![1, 2]), None, 10).unwrap()).unwrap();
    let kernel = gpu.load_source(COPY_DECIMALS).unwrap().load_function("copy_decimals").unwrap();
    let out = gpu.alloc(16 * 3).unwrap();
    // SAFETY: these are the kernel's arguments, and `out` holds what it writes.
    unsafe {
        gpu.stream()
            .launch_builder(&kernel)
            .arg(&gpu.view(&column).unwrap())
            .arg(&out.address())
            .launch(blocks(1))
    }
    .unwrap();
    assert!(
        gpu.check_views(&column).unwrap_err().to_string().contains("another version or value size")
    );
    gpu.check_views(&column).unwrap();
}

#[test]
#[ignore = "needs a GPU"]
fn a_column_is_plain_bytes_that_can_move() {
    let first = gpu();
    let second = gpu();
    let array = array(&DataType::Utf8View, 5000, &mut SmallRng::seed_from_u64(7));
    let column =
        first.load(&CompressedColumn::encode(&array, Some(Encoding::Dictionary)).unwrap()).unwrap();
    let bytes = column.as_bytes().unwrap();
    let elsewhere = second.alloc(bytes.len() + 128).unwrap().slice(128..bytes.len() + 128);
    second.copy(bytes, &elsewhere).unwrap();
    drop(column);
    let reopened = second.open(elsewhere).unwrap();
    assert_same(&second.download(&first.decode(&reopened).unwrap()).unwrap(), &array);
}

/// A stream that is being captured into a graph fails any call that waits for it.
#[test]
#[ignore = "needs a GPU"]
fn decoding_never_waits_for_the_device() {
    let (gpu, _alone) = gpu_alone();
    let item = arrow_schema::Field::new("item", DataType::Utf8, true);
    let array = array(&DataType::List(item.into()), 5000, &mut SmallRng::seed_from_u64(7));
    let column = gpu.load(&CompressedColumn::encode(&array, None).unwrap()).unwrap();
    gpu.check(&gpu.decode(&column).unwrap()).unwrap();
    let out = gpu.upload_bytes(&vec![0xa5; column.output_bytes()]).unwrap();

    gpu.stream()
        .begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        .unwrap();
    let decoded = gpu.decode_into(&column, &out).unwrap();
    let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = gpu.stream().end_capture(flags).unwrap().unwrap();
    graph.launch().unwrap();
    assert_same(&gpu.download(&decoded).unwrap(), &array);
}

#[test]
#[ignore = "needs a GPU"]
fn running_out_of_memory_leaves_the_gpu_usable() {
    let ((gpu, _alone), array) = (gpu_alone(), Int32Array::from_iter_values(0..5000));
    let column = gpu.load(&CompressedColumn::encode(&array, None).unwrap()).unwrap();
    // The first is less than the device has, so it is the driver that refuses it.
    for bytes in [gpu.stream().context().total_mem().unwrap() - 4096, usize::MAX] {
        assert!(matches!(gpu.alloc(bytes), Err(Error::OutOfMemory { .. })));
    }
    let error = gpu.decode_into(&column, &gpu.alloc(100).unwrap()).unwrap_err();
    assert!(error.to_string().contains("cannot hold"), "{error}");
    assert_eq!(gpu.download(&gpu.decode(&column).unwrap()).unwrap().to_data(), array.to_data());
}

#[test]
#[ignore = "needs a GPU"]
fn a_view_gives_quantized_floats() {
    let gpu = gpu();
    let bound = ErrorBound::absolute(0.01).unwrap();
    let array = Float32Array::from_iter_values((0..5000).map(|row| (row as f32 - 9.0).sqrt()));
    let on_host = lossy::compress(&array, bound, Some(Encoding::DeltaAafl));
    let column = gpu.load(&on_host).unwrap();
    let sums = gpu.alloc(8 * 4).unwrap();
    let module = gpu.load_source(include_str!("../../examples/sum.cu")).unwrap();
    let kernel = module.load_function("sum_tiles").unwrap();
    let view = gpu.view(&column).unwrap();
    // SAFETY: these are the kernel's arguments, and the buffer holds a sum for each warp.
    unsafe {
        gpu.stream().launch_builder(&kernel).arg(&view).arg(&sums.address()).launch(blocks(1))
    }
    .unwrap();
    gpu.check_views(&column).unwrap();
    let sums: Vec<i64> = bytemuck::pod_collect_to_vec(&gpu.download_bytes(&sums).unwrap());
    let decoded = on_host.decode().unwrap().to_data();
    let bits = decoded.buffer::<i32>(0).iter().map(|&bits| i64::from(bits));
    assert_eq!(sums.iter().sum::<i64>(), bits.sum::<i64>());
}
