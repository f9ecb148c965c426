//! Plans for the heads of joined strings: templates and shared prefixes.

use fletch_codec::layout::{self, Digits, Template};

use super::Blob;
use crate::codec::descriptor::{Field, Head, Segment};

/// Adds a `Head`, and after it a template's texts. Returns its offset.
pub(super) fn add_head(
    blob: &mut Blob,
    segment: Segment,
    head: &layout::Head,
    rest: &layout::Strings,
) -> u64 {
    let mut described = Head {
        rest_starts: segment.at(rest.starts.area),
        rest_total: rest.starts.total as u32,
        ..Head::default()
    };
    let mut texts = Vec::new();
    match head {
        layout::Head::Template(template) => texts = describe(template, segment, &mut described),
        layout::Head::Prefixes(shared) => {
            described.form = 1;
            described.shared = segment.ints(shared);
        }
    }
    blob.add(&[bytemuck::bytes_of(&described), &texts].concat())
}

/// Returns the texts.
fn describe(template: &Template, segment: Segment, head: &mut Head) -> Vec<u8> {
    let mut texts = Vec::new();
    let mut digits = 0;
    for (number, layout::Field { spelling, bits, ints, .. }) in template.fields.iter().enumerate() {
        let kept_bits = u64::MAX.unbounded_shr(64 - *bits as u32);
        let (ten, too_long) = match spelling.digits {
            Digits::Decimal => (0, 10u64.pow(spelling.width as u32)),
            Digits::LowerHex => (b'a', 0),
            Digits::UpperHex => (b'A', 0),
        };
        let varies = ten == 0 && kept_bits >= too_long;
        head.fields[number] = Field {
            numbers: segment.ints(ints).stream,
            kept_bits,
            too_long: if varies { too_long } else { 0 },
            text_len: spelling.before.len() as u32,
            width: spelling.width as u16,
            ten: ten.into(),
        };
        head.varying |= u32::from(varies) << number;
        texts.extend(&spelling.before);
        digits += spelling.width;
    }
    texts.extend(&template.ending);
    head.fits = segment.mask(&template.fits);
    head.field_count = template.fields.len() as u32;
    head.ending_len = template.ending.len() as u32;
    head.least_len = (texts.len() + digits) as u32;
    texts
}
