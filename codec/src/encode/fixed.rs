//! Fixed-width types.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use bytemuck::pod_read_unaligned;

use super::{Input, Memory, leaf_type};
use crate::arrays::children::children;
use crate::arrays::flat::{for_each_string, value_bytes};
use crate::column::alp::Alp;
use crate::column::mask::MaskDraft;
use crate::column::table::Tables;
use crate::column::types::{Number, can_narrow, limb_sizes, ordered};
use crate::limits::row_weight;
use crate::segment::Builder;
use crate::select::values::Column;
use crate::select::{Wish, stream};
use crate::tile::{Sign, StreamPlan, Word, with_word};
use crate::{Encoding, Error, Result};

impl<'a> Input<'a> {
    /// For looking at values without writing them.
    fn bare(data_type: &'a DataType, pieces: &'a [ArrayRef]) -> Self {
        let wish = Wish::default().forcing(Some(Encoding::Afl));
        Self { data_type, pieces, wish, quantizer: None }
    }

    pub(super) fn fixed(
        self,
        validity: Option<&MaskDraft>,
        memory: &mut Memory,
        tables: &mut Tables,
        out: &mut Builder,
    ) -> Result<()> {
        let stored = self.stored_bytes();
        if can_narrow(self.data_type) {
            out.put(stored as u8);
        }
        let sizes = limb_sizes(self.data_type, stored);
        let mut offset = 0;
        memory.limbs.resize_with(sizes.len(), Default::default);
        for (&size, memory) in sizes.iter().zip(&mut memory.limbs) {
            with_word!(size, T => {
                let values = &self.limb::<T>(offset, validity);
                let number = Number::of(self.data_type);
                let wish = self.wish;
                let quantizer = self.quantizer;
                Column { values, number, validity, wish, quantizer }.write(memory, tables, out)?;
            });
            offset += size;
        }
        Ok(())
    }

    /// The low bytes from which every valid value can be sign-extended.
    fn stored_bytes(self) -> usize {
        let size = row_weight(self.data_type) as usize;
        if !can_narrow(self.data_type) {
            return size;
        }
        let fits = |piece: &ArrayRef, words: usize| {
            let bytes = value_bytes(piece);
            let mut values =
                bytemuck::cast_slice::<u8, u64>(&bytes).chunks_exact(size / 8).enumerate();
            values.all(|(row, value)| {
                value[words..].iter().all(|&high| high == value[words - 1].sign_fill())
                    || piece.is_null(row)
            })
        };
        let mut narrower = [8, 16].into_iter().filter(|&stored| stored < size);
        narrower
            .find(|stored| self.pieces.iter().all(|piece| fits(piece, stored / 8)))
            .unwrap_or(size)
    }

    /// The word at `offset` in each value.
    fn limb<T: Word>(self, offset: usize, validity: Option<&MaskDraft>) -> Vec<T> {
        let size = row_weight(self.data_type) as usize;
        let mut words = Vec::with_capacity(self.len());
        for piece in self.pieces {
            let bytes = value_bytes(piece);
            match bytemuck::try_cast_slice(&bytes) {
                Ok(whole) if size == size_of::<T>() => words.extend_from_slice(whole),
                _ => words.extend(
                    bytes
                        .chunks_exact(size)
                        .map(|value| pod_read_unaligned::<T>(&value[offset..][..size_of::<T>()])),
                ),
            }
        }
        fill_nulls(&mut words, validity);
        words
    }
}

/// Gives each null the valid value before it, or else the first. That widens no range and breaks
/// no run, and nothing that stood under a null reaches the file.
pub(super) fn fill_nulls<T: Word>(values: &mut [T], validity: Option<&MaskDraft>) {
    let Some(validity) = validity else { return };
    let mut fill = validity.bits.set_indices().next().map_or(T::ZERO, |first| values[first]);
    let mut next = 0;
    for (start, end) in validity.bits.set_slices() {
        values[next..start].fill(fill);
        (fill, next) = (values[end - 1], end);
    }
    values[next..].fill(fill);
}

/// The bytes of the streams that hold these rows of a fixed-width column, or of lists of such values.
pub(crate) fn stream_bytes(pieces: &[ArrayRef]) -> Result<Vec<u8>> {
    let Some(data_type) = pieces.first().map(|piece| piece.data_type()) else {
        return Ok(Vec::new());
    };
    if let Some(other) = pieces.iter().find(|piece| piece.data_type() != data_type) {
        return Err(Error::invalid(format_args!(
            "a column has both {data_type} and {}",
            other.data_type()
        )));
    }
    let mut bytes = Vec::new();
    match leaf_type(data_type) {
        leaf if !leaf.is_primitive() && !matches!(leaf, DataType::FixedSizeBinary(_)) => {
            return Err(Error::invalid(format_args!("the type {data_type} is not of fixed width")));
        }
        leaf if leaf != data_type => {
            let items: Vec<_> = pieces.iter().flat_map(|piece| children(piece).concat()).collect();
            return stream_bytes(&items);
        }
        DataType::FixedSizeBinary(_) => {
            for piece in pieces {
                for_each_string(piece, |row| bytes.extend(row.unwrap_or_default()));
            }
        }
        _ => {
            let input = Input::bare(data_type, pieces);
            let mut offset = 0;
            for &size in limb_sizes(data_type, input.stored_bytes()) {
                with_word!(size, T => {
                    let words = input.limb::<T>(offset, input.validity().as_ref());
                    bytes.extend(bytemuck::cast_slice::<T, u8>(&words));
                });
                offset += size;
            }
        }
    }
    Ok(bytes)
}

/// The aligned scheme, or `alp`, that suits some pieces of a column best, for an encoder that has
/// only those, and its bits for a value. `None` unless the type is of fixed width and has one limb.
pub fn suggest_scheme(pieces: &[ArrayRef]) -> Option<(Encoding, f64)> {
    let data_type = pieces.first()?.data_type();
    data_type.primitive_width()?;
    let input = Input::bare(data_type, pieces);
    let &[size] = limb_sizes(data_type, input.stored_bytes()) else { return None };
    with_word!(size, T => Some(best_scheme(input.limb::<T>(0, input.validity().as_ref()), Number::of(data_type))))
}

fn best_scheme<T: Word>(mut values: Vec<T>, number: Number) -> (Encoding, f64) {
    use Encoding::{Aafl, Afl, Afor, DeltaAafl, DeltaPafl, Pafl};
    let mut sign = Sign::Signed;
    let mut alp_bits = f64::INFINITY;
    match number {
        Number::Integer(own) => sign = own,
        Number::Float => {
            if T::BITS >= 32 {
                alp_bits = Alp::fit(&values).1;
            }
            values.iter_mut().for_each(|bits| *bits = ordered(*bits));
        }
    }
    let sample = stream::sample(&values);
    let bits = |scheme: Encoding| {
        let size = StreamPlan::new(&sample, sign, scheme.options()?).size();
        Some((scheme, 8.0 * size as f64 / sample.len().max(1) as f64))
    };
    let schemes = [Afl, Afor, Pafl, Aafl, DeltaPafl, DeltaAafl].into_iter().filter_map(bits);
    match schemes.min_by(|a, b| a.1.total_cmp(&b.1)) {
        Some((scheme, bits)) if bits <= alp_bits => (scheme, bits),
        _ => (Encoding::Alp, alp_bits),
    }
}
