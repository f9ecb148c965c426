//! The Arrow C Device interface: arrays in and out, without a copy.
//!
//! The structs follow <https://arrow.apache.org/docs/format/CDeviceDataInterface.html>.

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;
use std::{ptr, slice};

use arrow_data::{BufferSpec, layout};
use arrow_schema::DataType;
use cudarc::driver::{CudaEvent, PinnedHostSlice, result, sys};

use crate::device::memory::CurrentContext;
use crate::{DeviceArray, DeviceBuffer, Error, Gpu, Result};

const ARROW_DEVICE_CUDA: i32 = 2;

#[repr(C)]
#[derive(Debug)]
struct ArrowArray {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *mut *const c_void,
    children: *mut *mut ArrowArray,
    dictionary: *mut ArrowArray,
    release: Option<unsafe extern "C" fn(*mut ArrowArray)>,
    private_data: *mut c_void,
}

impl Drop for ArrowArray {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: an array that still has its callback has not been released or moved.
            unsafe { release(self) }
        }
    }
}

/// C's `struct ArrowDeviceArray`. Dropping it releases it.
///
/// It holds no type: pass the `ArrowSchema` of [`DeviceArray::data_type`] beside it.
#[repr(C)]
#[derive(Debug)]
pub struct ArrowDeviceArray {
    array: ArrowArray,
    device_id: i64,
    device_type: i32,
    sync_event: *mut c_void,
    reserved: [i64; 3],
}

// SAFETY: the interface ties neither an array nor its release to a thread.
unsafe impl Send for ArrowDeviceArray {}
// SAFETY: a shared reference only reads the fields.
unsafe impl Sync for ArrowDeviceArray {}

impl ArrowDeviceArray {
    /// Moves an array out of a C struct, which is marked as released.
    ///
    /// # Safety
    ///
    /// `source` must point to a valid `ArrowDeviceArray`.
    pub unsafe fn from_raw(source: *mut Self) -> Self {
        // SAFETY: the caller's promise. Without its callback, the source no longer owns anything.
        unsafe {
            let moved = source.read();
            (*source).array.release = None;
            moved
        }
    }

    /// The number of the GPU that holds the array, if it is in CUDA's device memory.
    pub fn cuda_device(&self) -> Option<usize> {
        usize::try_from(self.device_id).ok().filter(|_| self.device_type == ARROW_DEVICE_CUDA)
    }
}

/// What an exported array keeps alive. Children have their own, since they may be moved out.
struct Exported {
    _buffers: Vec<DeviceBuffer>,
    /// Those of the data buffers of views. Arrow C++ reads them on the host, and cuDF on the device.
    _sizes: Option<PinnedHostSlice<i64>>,
    _holder: Holder,
    addresses: Vec<*const c_void>,
    _children: Vec<ArrowArray>,
    child_pointers: Vec<*mut ArrowArray>,
    _event: Option<Box<(sys::CUevent, CudaEvent)>>,
}

type Holder = Arc<dyn Any + Send + Sync>;

unsafe extern "C" fn release_exported(array: *mut ArrowArray) {
    let _current = CurrentContext::keep();
    // SAFETY: the interface calls this once, on an array whose private data `export_node` boxed.
    unsafe {
        drop(Box::from_raw((*array).private_data.cast::<Exported>()));
        (*array).release = None;
    }
}

fn child_types(data_type: &DataType) -> Vec<&DataType> {
    use DataType::*;
    match data_type {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | Map(item, _)
        | FixedSizeList(item, _) => vec![item.data_type()],
        Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field.data_type()).collect(),
        RunEndEncoded(ends, values) => vec![ends.data_type(), values.data_type()],
        Dictionary(_, values) => vec![values],
        _ => Vec::new(),
    }
}

impl Gpu {
    /// Lends an array to another library, with an event that follows the kernels that fill it.
    ///
    /// This does not wait, so [`check`](Self::check) an array from untrusted bytes first. The
    /// consumer must be done with the memory when it releases the array.
    pub fn export(&self, array: &DeviceArray) -> Result<ArrowDeviceArray> {
        self.export_holding(array, Arc::new(()))
    }

    /// The same, and `holder` is dropped once the consumer has released every part.
    #[doc(hidden)]
    pub fn export_holding(&self, array: &DeviceArray, holder: Holder) -> Result<ArrowDeviceArray> {
        array.wait_on(self)?;
        let root = self.export_node(array, &holder)?;
        let event = self.stream.record_event(None)?;
        let mut event = Box::new((event.cu_event(), event));
        let sync_event = (&raw mut event.0).cast();
        // SAFETY: `export_node` has just boxed this, and nothing else refers to it.
        unsafe { (*root.private_data.cast::<Exported>())._event = Some(event) };
        let device_id = self.context().ordinal() as i64;
        Ok(ArrowDeviceArray {
            array: root,
            device_id,
            device_type: ARROW_DEVICE_CUDA,
            sync_event,
            reserved: [0; 3],
        })
    }

    fn buffer_sizes(&self, buffers: &[DeviceBuffer]) -> Result<PinnedHostSlice<i64>> {
        // SAFETY: every entry that anyone reads is written below.
        let mut sizes = unsafe { self.context().alloc_pinned(buffers.len().max(1)) }?;
        let first: *mut i64 = sizes.as_mut_ptr()?;
        for (index, buffer) in buffers.iter().enumerate() {
            // SAFETY: there is an entry for each buffer.
            unsafe { first.add(index).write(buffer.len() as i64) };
        }
        Ok(sizes)
    }

    fn export_node(&self, array: &DeviceArray, holder: &Holder) -> Result<ArrowArray> {
        let layout = layout(&array.data_type);
        let mut buffers = array.buffers.clone();
        let sizes = layout.variadic.then(|| self.buffer_sizes(&buffers[1..])).transpose()?;
        let validity = layout
            .can_contain_null_mask
            .then(|| array.validity.as_ref().map_or(0, DeviceBuffer::address));
        let addresses = validity.into_iter().chain(buffers.iter().map(DeviceBuffer::address));
        let mut addresses = Vec::from_iter(addresses.map(|address| address as *const c_void));
        if let Some(sizes) = &sizes {
            addresses.push(sizes.as_ptr()?.cast());
        }
        buffers.extend(array.validity.clone());

        let mut children = array
            .children
            .iter()
            .map(|child| self.export_node(child, holder))
            .collect::<Result<Vec<_>>>()?;
        let mut child_pointers: Vec<_> = children.iter_mut().map(ptr::from_mut).collect();
        let dictionary = matches!(array.data_type, DataType::Dictionary(..))
            .then(|| child_pointers.pop())
            .flatten();
        let mut exported = Box::new(Exported {
            _buffers: buffers,
            _sizes: sizes,
            _holder: holder.clone(),
            addresses,
            _children: children,
            child_pointers,
            _event: None,
        });
        Ok(ArrowArray {
            length: array.len as i64,
            null_count: match (&array.data_type, &array.validity) {
                (DataType::Null, _) => array.len as i64,
                (_, Some(_)) => -1,
                (_, None) => 0,
            },
            offset: array.offset as i64,
            n_buffers: exported.addresses.len() as i64,
            n_children: exported.child_pointers.len() as i64,
            buffers: exported.addresses.as_mut_ptr(),
            children: exported.child_pointers.as_mut_ptr(),
            dictionary: dictionary.unwrap_or(ptr::null_mut()),
            release: Some(release_exported),
            private_data: Box::into_raw(exported).cast(),
        })
    }

    /// Takes over another library's array. The stream waits for its event. For strings and binary
    /// the host waits too, because the interface keeps their sizes on the device.
    ///
    /// # Safety
    ///
    /// `array` must follow the interface, and be of `data_type`.
    pub unsafe fn import(
        &self,
        array: ArrowDeviceArray,
        data_type: &DataType,
    ) -> Result<DeviceArray> {
        let ordinal = self.context().ordinal();
        if array.array.release.is_none() {
            return Err(Error::invalid("the array has been released"));
        }
        if array.cuda_device() != Some(ordinal) {
            let kind = array.device_type;
            let id = array.device_id;
            return Err(Error::invalid(format!(
                "the array is on device {id} of type {kind}, not on CUDA device {ordinal}"
            )));
        }
        self.context().bind_to_thread()?;
        let owner = Arc::new(array);
        // SAFETY: the caller's promise. For CUDA, `sync_event` is null or points to an event.
        unsafe {
            if let Some(&event) = owner.sync_event.cast::<sys::CUevent>().as_ref() {
                let flags = sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
                result::stream::wait_event(self.stream.cu_stream(), event, flags)?;
            }
            self.import_node(&owner.array, data_type, &owner)
        }
    }

    /// # Safety
    ///
    /// `node` must be a valid array of `data_type` that lives as long as `owner`.
    unsafe fn import_node(
        &self,
        node: &ArrowArray,
        data_type: &DataType,
        owner: &Arc<ArrowDeviceArray>,
    ) -> Result<DeviceArray> {
        // SAFETY: the counts are those of the pointers.
        let (addresses, mut children) = unsafe {
            (list(node.buffers, node.n_buffers), list(node.children, node.n_children).to_vec())
        };
        children.extend(Some(node.dictionary).filter(|dictionary| !dictionary.is_null()));
        let layout = layout(data_type);
        let types = child_types(data_type);
        let (validity, addresses) =
            addresses.split_at(addresses.len().min(layout.can_contain_null_mask.into()));
        let extra = addresses.len().checked_sub(layout.buffers.len());
        let fits = extra.is_some_and(|extra| (extra > 0) == layout.variadic)
            && children.len() == types.len();
        let (true, Ok(len), Ok(offset)) =
            (fits, usize::try_from(node.length), usize::try_from(node.offset))
        else {
            return Err(Error::invalid(format!(
                "the array does not have the shape of {data_type}"
            )));
        };

        // SAFETY: each length below is the one that Arrow's specification gives that buffer.
        let wrap = |address: *const c_void, len| unsafe {
            DeviceBuffer::from_raw(
                self,
                address as u64,
                if address.is_null() { 0 } else { len },
                owner.clone(),
            )
        };
        let rows = offset + len;
        let mut array = DeviceArray { offset, ..DeviceArray::bare(data_type, len) };
        array.validity = validity
            .iter()
            .find(|address| !address.is_null())
            .map(|&address| wrap(address, rows.div_ceil(8)));
        for (spec, &address) in layout.buffers.iter().zip(addresses) {
            let size = match *spec {
                BufferSpec::FixedWidth { byte_width, .. } => {
                    (rows + usize::from(has_offsets(data_type))) * byte_width
                }
                BufferSpec::VariableWidth => self.last_offset(&array.buffers[0], rows)?,
                BufferSpec::BitMap => rows.div_ceil(8),
                BufferSpec::AlwaysNull => 0,
            };
            array.buffers.push(wrap(address, size));
        }
        if let (true, [_, data @ .., sizes]) = (layout.variadic, addresses) {
            let mut lens = vec![0u64; data.len()];
            // SAFETY: there is a size for each buffer. This copy finds out whether the producer has them on
            // the device or on the host, and it ends before `lens` is used.
            unsafe {
                let (to, stream) = (lens.as_mut_ptr() as u64, self.stream.cu_stream());
                sys::cuMemcpyAsync(to, *sizes as u64, 8 * data.len(), stream).result()?;
            }
            self.synchronize()?;
            array
                .buffers
                .extend(data.iter().zip(lens).map(|(&address, len)| wrap(address, len as usize)));
        }
        for (child, data_type) in children.into_iter().zip(types) {
            // SAFETY: the children of a valid array are valid, and live as long as it does.
            array.children.push(unsafe { self.import_node(&*child, data_type, owner) }?);
        }
        Ok(array)
    }

    fn last_offset(&self, offsets: &DeviceBuffer, rows: usize) -> Result<usize> {
        let (size, mut last) = (offsets.len() / (rows + 1), [0; 8]);
        self.read(&offsets.slice(rows * size..offsets.len()), &mut last[..size])?;
        Ok(u64::from_le_bytes(last) as usize)
    }
}

/// Whether the first buffer has an entry beyond the last row.
fn has_offsets(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Utf8 | LargeUtf8 | Binary | LargeBinary | List(_) | LargeList(_) | Map(..))
}

/// # Safety
///
/// Unless it is null, `start` must point to `count` entries that outlive `'a`.
unsafe fn list<'a, T>(start: *mut T, count: i64) -> &'a [T] {
    if start.is_null() || count <= 0 {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(start, count as usize) }
}
