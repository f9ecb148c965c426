//! What kernels cannot read as it is stored. A copy that they can read is made once, when a column
//! is opened.
//!
//! | Stored | The copy | Made by |
//! | --- | --- | --- |
//! | A tiny chunk | The chunk that it stands for | The CPU, when it checked the chunk |
//! | zstd blocks | A plain stream | The CPU |
//! | LC blocks, unless they hold the column's values as they are | A plain stream | The GPU |
//! | Integers with a guess, and a template's numbers that are not [simple](is_simple) | An aligned stream | The GPU |

use std::sync::Arc;

use fletch_codec::layout::{
    self, Body, Codec, Head, Ints, Node, Stream, StreamForm, Strings, StringsForm,
};
use rayon::prelude::*;

use crate::codec::column::Resident;
use crate::codec::decode::Decoder;
use crate::codec::descriptor::{Copies, Rows, Segment};
use crate::codec::plan::{Blob, Blocks, LcStream, is_bare_lc};
use crate::codec::repack::{Repack, is_simple};
use crate::device::memory::Arena;
use crate::device::status::Status;
use crate::{DeviceBuffer, Error, Gpu, Result};

/// The parts of a chunk that need a copy.
#[derive(Default)]
struct Needs<'a> {
    inflated: Vec<(&'a Stream, &'a layout::Blocks)>,
    repacked: Vec<Repack<'a>>,
}

impl<'a> Needs<'a> {
    fn of(node: &'a Node) -> Self {
        let mut needs = Self::default();
        needs.node(node);
        needs
    }

    /// Those of a chunk that another refers to.
    fn of_base(node: &'a Node) -> Self {
        let Body::Fixed(limbs) = &node.body else { unreachable!("a base is opened as integers") };
        let mut needs = Self::default();
        needs.simple(&limbs[0].ints, node.len, 8 * limbs[0].size);
        needs
    }

    fn node(&mut self, node: &'a Node) {
        match &node.body {
            // The CPU decodes unions.
            Body::Null | Body::Boolean(_) | Body::Union(..) => {}
            Body::Fixed(limbs) => {
                let others = limbs.iter().filter(|values| !is_bare_lc(values));
                others.for_each(|values| self.ints(&values.ints, node.len));
            }
            Body::Strings(strings) => self.strings(strings, node.len),
            Body::List(lengths, items) => {
                self.ints(&lengths.ints, node.len);
                self.node(items);
            }
            Body::Children(children) => children.iter().for_each(|child| self.node(child)),
            Body::Dictionary(keys, _) => self.ints(keys, node.len),
            Body::RunEnds(.., values) => self.node(values),
        }
    }

    fn strings(&mut self, strings: &'a Strings, len: usize) {
        match &strings.form {
            StringsForm::Plain { lengths, bytes: units }
            | StringsForm::OnPair { lengths, codes: units, .. } => {
                self.ints(&lengths.ints, len);
                self.stream(units);
            }
            StringsForm::Dictionary { codes, .. } => self.ints(codes, len),
            StringsForm::Joined { head, rest } => {
                match head {
                    Head::Prefixes(shared) => self.ints(shared, len),
                    Head::Template(template) => {
                        template
                            .fields
                            .iter()
                            .for_each(|field| self.simple(&field.ints, len, field.bits));
                    }
                }
                self.strings(rest, len);
            }
        }
    }

    fn ints(&mut self, ints: &'a Ints, len: usize) {
        self.stream(&ints.stream);
        self.repacked.extend(ints.guess.as_ref().map(|guess| Repack {
            ints,
            len,
            width: guess.width,
        }));
    }

    /// Integers of which the low `bits` are read a row at a time.
    fn simple(&mut self, ints: &'a Ints, len: usize, bits: usize) {
        self.ints(ints, len);
        if ints.guess.is_none() && !is_simple(ints) {
            self.repacked.push(Repack { ints, len, width: bits });
        }
    }

    fn stream(&mut self, stream: &'a Stream) {
        if let (StreamForm::Blocks(blocks), 1..) = (&stream.form, stream.len) {
            self.inflated.push((stream, blocks));
        }
    }

    fn bytes(&self, chunk: &Resident) -> usize {
        let mut arena = Arena::default();
        arena.reserve(if chunk.address.is_none() { chunk.len } else { 0 });
        self.inflated.iter().for_each(|(stream, _)| _ = arena.reserve(stream.len * stream.size));
        self.repacked.iter().for_each(|repack| _ = arena.reserve(repack.bytes()));
        arena.len
    }
}

/// Whether the CPU must inflate some of the node's streams.
pub(crate) fn has_zstd(node: &Node) -> bool {
    Needs::of(node).inflated.iter().any(|(_, blocks)| matches!(blocks.codec, Codec::Zstd(_)))
}

/// The most device memory that a chunk's copies take, while they are made.
pub(crate) fn inflated_bytes(chunk: &Resident) -> usize {
    let base = chunk.base.as_ref().map(|base| Needs::of_base(&base.node).bytes(base));
    Needs::of(&chunk.node).bytes(chunk) + base.unwrap_or(0)
}

/// The copies of a column's chunks.
pub(crate) struct Inflated {
    pub(crate) buffer: DeviceBuffer,
    copies: Copies,
    /// Each chunk's address and length.
    segments: Vec<(u64, usize)>,
}

impl Inflated {
    /// The chunks must be ready to be read on this stream. If a kernel makes any copy, this waits for
    /// it. `origin` starts the message if that meets damage.
    pub(crate) fn new(gpu: &Gpu, chunks: &[Resident], origin: &Arc<str>) -> Result<Self> {
        let bases = Vec::from_iter(chunks.iter().filter_map(|chunk| chunk.base.as_deref()));
        let bases =
            (!bases.is_empty()).then(|| Self::make(gpu, &bases, Needs::of_base, None, origin));
        Self::make(gpu, &Vec::from_iter(chunks), Needs::of, bases.transpose()?.as_ref(), origin)
    }

    pub(crate) fn segment(&self, chunk: usize) -> Segment<'_> {
        let (address, len) = self.segments[chunk];
        Segment { address, len, copies: &self.copies }
    }

    /// `bases` has a chunk for each of these that refers to one.
    fn make<'a>(
        gpu: &Gpu,
        chunks: &[&'a Resident],
        needs_of: fn(&'a Node) -> Needs<'a>,
        bases: Option<&Self>,
        origin: &Arc<str>,
    ) -> Result<Self> {
        let named = |error: Error| error.within(origin);
        let needs = Vec::from_iter(chunks.iter().map(|chunk| needs_of(&chunk.node)));
        let bytes = chunks.iter().zip(&needs).map(|(chunk, needs)| needs.bytes(chunk)).sum();
        let buffer = gpu.alloc(bytes).map_err(named)?;
        let mut made = Self { buffer, copies: Copies::default(), segments: Vec::new() };
        let mut arena = Arena::default();
        made.upload(gpu, chunks, &mut arena).map_err(named)?;
        let mut blob = Blob::new();
        let blocks = made.inflate(gpu, chunks, &needs, &mut arena, &mut blob).map_err(named)?;

        let mut jobs = Vec::new();
        let mut earlier_bases = 0;
        for (index, (chunk, needs)) in chunks.iter().zip(&needs).enumerate() {
            let base = chunk.base.as_ref().zip(bases).map(|(base, bases)| {
                earlier_bases += 1;
                bases.segment(earlier_bases - 1).base(&base.node)
            });
            for repack in &needs.repacked {
                let out = made.buffer.address() + arena.reserve(repack.bytes()).start as u64;
                jobs.push(repack.describe(made.segment(index), chunk.row_group, base, out));
                made.copies.add_repacked(repack.ints, repack.result(out));
            }
        }
        if blocks.is_none() && jobs.is_empty() {
            return Ok(made);
        }
        jobs.sort_by_key(|job| job.size);
        let jobs = jobs.chunk_by(|a, b| a.size == b.size);
        let jobs =
            Vec::from_iter(jobs.map(|jobs| (jobs[0].size as u8, blob.add_chunks(jobs.to_vec()))));
        let blob = blob.upload(gpu)?;
        // SAFETY: the work is the blob's. It and the buffers were made on this stream, and the caller
        // has ordered the chunks.
        let decoder = unsafe { Decoder::new(gpu, &blob, &made.buffer) };
        blocks.iter().try_for_each(|blocks| decoder.blocks(blocks, 0, 1))?;
        jobs.into_iter().try_for_each(|(size, chunks)| decoder.repack(size, chunks))?;
        Status { word: blob.slice(Blob::DECODE_STATUS), origin: origin.clone() }.check(gpu)?;
        Ok(made)
    }

    /// Uploads the chunks that are not on the device yet.
    fn upload(&mut self, gpu: &Gpu, chunks: &[&Resident], arena: &mut Arena) -> Result<()> {
        let mut parts = Vec::new();
        let mut len = 0;
        for chunk in chunks {
            let address = chunk.address.unwrap_or(self.buffer.address() + (arena.len + len) as u64);
            if chunk.address.is_none() {
                parts.push(&chunk.on_host.as_ref().expect("it is kept until now").bytes()[..]);
                len += chunk.len;
            }
            self.segments.push((address, chunk.len));
        }
        gpu.write_joined(&parts, &self.buffer.slice(arena.reserve(len)))
    }

    /// Makes room for the streams in blocks, and fills in those of zstd. Returns what the device has yet
    /// to decode, as rows of one byte.
    fn inflate(
        &mut self,
        gpu: &Gpu,
        chunks: &[&Resident],
        needs: &[Needs],
        arena: &mut Arena,
        blob: &mut Blob,
    ) -> Result<Option<Blocks>> {
        let mut by_device = Vec::new();
        let mut by_host = Vec::new();
        for (index, (chunk, needs)) in chunks.iter().zip(needs).enumerate() {
            for &(stream, _) in &needs.inflated {
                let place = arena.reserve(stream.len * stream.size);
                let Ok(count) = i32::try_from(place.len()) else {
                    return Err(Error::Unsupported("a stream is too long for the GPU".into()));
                };
                let first = place.start as u64;
                let row_group = chunk.row_group;
                match LcStream::new(self.segment(index), stream, (1, 1)) {
                    None => by_host.push((chunk, stream, self.buffer.slice(place))),
                    lc => by_device.push((Rows { first, count: count as u32, row_group }, lc)),
                }
                self.copies.add_inflated(stream, self.buffer.address() + first);
            }
        }
        by_host.par_iter().try_for_each(|(chunk, stream, to)| {
            let chunk = chunk.on_host.as_ref().expect("a chunk with zstd keeps its bytes");
            gpu.write(&layout::inflate(chunk, stream)?, to)
        })?;
        Ok(Blocks::new(blob, &by_device))
    }
}
