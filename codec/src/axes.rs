//! The axes of a tensor's values, and the grids of bricks that could suit them.

use arrow_schema::extension::EXTENSION_TYPE_METADATA_KEY;
use arrow_schema::{DataType, Field};
use serde_json::Value;

use crate::limits::MAX_ROW_GROUP_ROWS;
use crate::tile::{BrickShape, Grid, TILE};

/// The metadata of a flat column that holds a tensor in row-major order: its shape, as a JSON list.
const SHAPE_KEY: &str = "fletch.shape";

/// A shorter last axis is taken for channels, and a shorter axis is no line of cells.
const MIN_WIDTH: usize = 16;
const MIN_HEIGHT: usize = 8;

/// Reading one row of a series decodes a brick for each channel, so there must be few.
const MAX_SERIES_LAG: usize = 64;

/// About the values in a chunk of a flat tensor. That is enough bricks to keep a GPU busy.
const CHUNK_VALUES: usize = 1 << 20;

/// The inner axes of a tensor: its values are `[..][height][width][channels]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Axes {
    /// Each of these is 1 if the tensor lacks it.
    height: usize,
    width: usize,
    channels: usize,
}

impl Axes {
    /// `inner` lacks the outermost axis. `None` if there is no other.
    fn new(inner: &[usize]) -> Option<Self> {
        let mut rest = inner.iter().rev().copied().filter(|&axis| axis != 1).peekable();
        rest.peek().filter(|_| !inner.contains(&0))?;
        let channels = rest.next_if(|&axis| axis < MIN_WIDTH).unwrap_or(1);
        let width = rest.next_if(|&axis| axis >= MIN_WIDTH).unwrap_or(1);
        let height = rest.next_if(|&axis| axis >= MIN_HEIGHT && width > 1).unwrap_or(1);
        // If planes are too large for a chunk, their lines follow one another.
        let all = [height, 1].map(|height| Self { height, width, channels });
        all.into_iter().find(|axes| axes.slab() <= MAX_ROW_GROUP_ROWS)
    }

    /// Those of the items of fixed-size lists, or of the extension type `fixed_shape_tensor`.
    pub(crate) fn of_lists(field: &Field) -> Option<Self> {
        let mut inner = Vec::new();
        let mut items = field.data_type();
        while let DataType::FixedSizeList(item, len) = items {
            inner.push(*len as usize);
            items = item.data_type();
        }
        let is_tensor = field.extension_type_name() == Some("arrow.fixed_shape_tensor");
        let shape = metadata(field, EXTENSION_TYPE_METADATA_KEY).filter(|_| is_tensor);
        let shape = shape.and_then(|metadata| lengths(&metadata["shape"]));
        Self::new(&shape.unwrap_or(inner)).filter(|_| items.is_primitive())
    }

    /// Those of a flat column of `len` values, if its field gives it a shape.
    pub fn of_flat(field: &Field, len: usize) -> Option<Self> {
        let mut shape = lengths(&metadata(field, SHAPE_KEY)?)?;
        let cells = shape.iter().try_fold(1, |cells: usize, &axis| cells.checked_mul(axis))?;
        // A complex number is two values.
        shape.push(len.checked_div(cells).filter(|each| each * cells == len)?);
        shape.retain(|&axis| axis != 1);
        Self::new(shape.get(1..)?).filter(|_| field.data_type().is_primitive())
    }

    /// The fewest values that hold whole bricks along the outermost axis.
    fn slab(self) -> usize {
        let layers = match (self.height, self.width) {
            (1, 1) => TILE,
            (1, _) => 32,
            (height, _) => height.saturating_mul(4),
        };
        layers.saturating_mul(self.width).saturating_mul(self.channels)
    }

    /// The rows of a flat tensor's chunks, so that no brick is cut.
    pub fn chunk_rows(self) -> usize {
        self.slab() * (CHUNK_VALUES / self.slab()).max(1)
    }

    /// Those that are worth trying on `len` values.
    pub fn grids(self, len: usize) -> Vec<Grid> {
        let Self { height, width, channels } = self;
        let plane = height * width * channels;
        if len == 0 || !len.is_multiple_of(plane) {
            return Vec::new();
        }
        let mut all = Vec::new();
        match (height, width) {
            (1, 1) => {}
            (1, _) => all.push((BrickShape::Sheet, [len / plane, width, channels])),
            _ => all.extend(
                [BrickShape::Sheet, BrickShape::Block]
                    .map(|shape| (shape, [height, width, channels])),
            ),
        }
        all.extend(
            (plane <= MAX_SERIES_LAG).then_some((BrickShape::Series, [1, len / plane, plane])),
        );
        let all = all.into_iter().map(|(shape, axes)| Grid::new(shape, axes, len));
        // Cells outside the grid take no room, but they do take time.
        all.filter(|grid| grid.bricks() * TILE <= 4 * len).collect()
    }
}

fn metadata(field: &Field, key: &str) -> Option<Value> {
    serde_json::from_str(field.metadata().get(key)?).ok()
}

fn lengths(list: &Value) -> Option<Vec<usize>> {
    list.as_array()?.iter().map(|length| length.as_u64()?.try_into().ok()).collect()
}
