//! What a kernel may assume about the chunks that it reads.

use arrow_schema::DataType;
use fletch_codec::Chunk;
use fletch_codec::layout::{
    Body, Ints, Map, MaskForm, Reference, StreamForm, StringsForm, Values, Width,
};

use crate::codec::plan::is_bare_lc;

/// What a query reads of a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Input {
    pub(super) column: usize,
    pub(super) part: Reads,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reads {
    Validity,
    Values,
    /// Its dictionary's codes, for this lookup table.
    Codes(usize),
    /// Its strings, in any encoding. No fused kernel reads those.
    Strings,
}

/// An aligned stream with one reference, and neither patches nor delta.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Packing {
    pub(super) width: u8,
    pub(super) strided: bool,
    /// Whether it holds codes for a dictionary of the values.
    pub(super) coded: bool,
    /// Whether its values fit an `i32`, though they are stored in more.
    pub(super) narrow: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shape {
    pub(crate) nullable: bool,
    /// The bytes in a stored value or code. A mask has 0.
    pub(crate) size: u8,
    /// `None` stands for any encoding.
    pub(super) packing: Option<Packing>,
}

impl Shape {
    /// The shape that covers every chunk of the type.
    pub(super) fn general(input: Input, data_type: &DataType) -> Self {
        let size = match (input.part, data_type) {
            (Reads::Codes(_), DataType::Dictionary(key, _)) => key.primitive_width(),
            (Reads::Codes(_), _) => Some(4),
            (Reads::Values, _) => data_type.primitive_width(),
            (Reads::Validity | Reads::Strings, _) => None,
        };
        Self { nullable: true, size: size.unwrap_or(0) as u8, packing: None }
    }

    fn covers(self, other: Self) -> bool {
        self.nullable >= other.nullable
            && match self.packing {
                Some(_) => (self.size, self.packing) == (other.size, other.packing),
                None => self.size >= other.size,
            }
    }
}

/// The shapes of a chunk's parts. Those that no kernel can read have none.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) validity: Shape,
    pub(crate) values: Option<Shape>,
    pub(crate) codes: Option<Shape>,
    /// Whether reading a row goes through those before it in its tile.
    pub(crate) is_serial: bool,
}

impl Input {
    pub(super) fn shape(self, layout: &Layout) -> Option<Shape> {
        match self.part {
            Reads::Validity => Some(layout.validity),
            Reads::Values => layout.values,
            Reads::Codes(_) => layout.codes,
            Reads::Strings => None,
        }
    }
}

impl Layout {
    pub(super) fn of(chunk: &Chunk) -> Self {
        let nullable = !matches!(chunk.node().validity.form, MaskForm::All);
        let mask = Shape { nullable, size: 0, packing: None };
        let codes = |ints: &Ints| {
            let packing = packing(ints).map(|(packing, _)| packing);
            chunk.dictionary().map(|_| Shape { size: ints.stream.size as u8, packing, ..mask })
        };
        let (values, codes) = match &chunk.node().body {
            Body::Boolean(_) => (Some(mask), None),
            Body::Fixed(limbs) => match &limbs[..] {
                [values] if !is_bare_lc(values) && values.ints.bricks().is_none() => {
                    let packing = values_packing(values, chunk.data_type());
                    (Some(Shape { size: values.size as u8, packing, ..mask }), None)
                }
                _ => (None, None),
            },
            Body::Strings(strings) => match &strings.form {
                StringsForm::Dictionary { codes: ints, .. } => (None, codes(ints)),
                _ => (None, None),
            },
            Body::Dictionary(keys, _) => (None, codes(keys)),
            _ => (None, None),
        };
        let is_serial = match &chunk.node().body {
            Body::Fixed(limbs) => limbs.iter().any(|values| is_serial(&values.ints)),
            Body::Strings(strings) => match &strings.form {
                StringsForm::Dictionary { codes, .. } => is_serial(codes),
                _ => true,
            },
            _ => false,
        };
        Self { validity: mask, values, codes, is_serial }
    }
}

fn is_serial(ints: &Ints) -> bool {
    // Integers with a guess are packed anew when they are loaded.
    let stream = &ints.stream;
    let in_tiers = matches!(stream.form, StreamForm::Tiers(_));
    ints.guess.is_none() && (ints.spread.is_some() || stream.has_delta() || in_tiers)
}

/// Also gives the reference and the stride.
fn packing(ints: &Ints) -> Option<(Packing, [u128; 2])> {
    let (width, reference, stride) = match (&ints.spread, &ints.stream.form) {
        _ if let Some(guess) = &ints.guess => {
            (u8::try_from(guess.width).ok().filter(|&width| width <= 32)?, guess.least, 1)
        }
        (None, StreamForm::Constant(value)) => (0, *value, 1),
        (None, StreamForm::Packed(packed))
            if packed.options.aligned && !packed.options.delta && packed.patches.is_none() =>
        {
            match (packed.width, packed.reference) {
                (Width::One(width @ ..=32), Reference::One(reference)) => {
                    (width as u8, reference, packed.stride)
                }
                _ => return None,
            }
        }
        _ => return None,
    };
    Some((
        Packing { width, strided: stride != 1, coded: false, narrow: false },
        [reference, stride],
    ))
}

fn values_packing(values: &Values, data_type: &DataType) -> Option<Packing> {
    let (packing, [reference, stride]) = packing(&values.ints)?;
    match values.map {
        Map::Dictionary(_) => Some(Packing { coded: true, ..packing }),
        Map::None => {
            let unused = 128 - 8 * values.size as u32;
            let least = (reference as i128) << unused >> unused;
            let span =
                i32::try_from(stride).map(|stride| i128::from(stride) * ((1 << packing.width) - 1));
            let lowest = if data_type.is_unsigned_integer() { 0 } else { i32::MIN.into() };
            let fits = (lowest..=i32::MAX.into()).contains(&least)
                && span.is_ok_and(|span| least + span <= i32::MAX.into());
            Some(Packing { narrow: fits && values.size > 4 && !data_type.is_floating(), ..packing })
        }
        _ => None,
    }
}

/// The shape of each input in each of some row groups.
pub(super) struct Shapes {
    pub(super) all: Vec<Shape>,
    pub(super) inputs: usize,
    pub(super) len: usize,
}

impl Shapes {
    pub(super) fn iter(&self) -> impl Iterator<Item = &[Shape]> {
        (0..self.len).map(|group| &self.all[group * self.inputs..][..self.inputs])
    }
}

/// What one kernel of a plan is compiled for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Signature {
    /// One for each input.
    pub(super) shapes: Vec<Shape>,
    /// The bytes that every integer constant fits.
    pub(super) literal_size: u8,
}

impl Signature {
    /// For each input, the packing that two thirds of the row groups have, if there is one.
    pub(super) fn commonest(groups: &Shapes, literal_size: u8) -> Self {
        let of_input = |input: usize| {
            let shapes = || groups.iter().map(move |shapes| shapes[input]);
            let packings = || shapes().map(|shape| (shape.size, shape.packing));
            // Boyer and Moore's vote finds the only one that can have a majority.
            let (leader, _) = packings().fold(((0, None), 0), |(leader, lead), next| match lead {
                0 => (next, 1),
                _ => (leader, if next == leader { lead + 1 } else { lead - 1 }),
            });
            let (size, packing) = match packings().filter(|&packing| packing == leader).count() {
                count if 3 * count >= 2 * groups.len => leader,
                _ => (shapes().map(|shape| shape.size).max().unwrap_or(0), None),
            };
            Shape { nullable: shapes().any(|shape| shape.nullable), size, packing }
        };
        Self { shapes: (0..groups.inputs).map(of_input).collect(), literal_size }
    }

    pub(super) fn covers(&self, shapes: &[Shape], literal_size: u8) -> bool {
        self.literal_size >= literal_size
            && self.shapes.iter().zip(shapes).all(|(shape, &other)| shape.covers(other))
    }
}
