//! What an array's elements are, and reading its rows as they are stored.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use hdf5_reader::error::Error;
use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::layout::{ChunkIndexing, DataLayout};
use hdf5_reader::object_header::ObjectHeader;
use hdf5_reader::{
    ByteOrder, Dataset, Datatype, H5Type, SliceInfo, SliceInfoElem, StringSize, VarLenKind,
    dtype_element_size,
};

use crate::element::{Element, unsupported};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cell {
    Number(Element),
    /// Any count of numbers, which may be a picture.
    Sequence(Element),
    /// A string of this many bytes, which may be a picture.
    Bytes(u64),
    Text,
}

impl Cell {
    pub fn of(datatype: &Datatype) -> Result<Self> {
        let number = |kind: char, size: &u8, order: &ByteOrder| {
            let order = if *order == ByteOrder::BigEndian { '>' } else { '<' };
            Element::parse(&format!("{order}{kind}{size}")).map(Self::Number)
        };
        match datatype {
            Datatype::FixedPoint { size, signed, byte_order } => {
                number(if *signed { 'i' } else { 'u' }, size, byte_order)
            }
            Datatype::FloatingPoint { size, byte_order } => number('f', size, byte_order),
            // h5py saves a bool as such an enum.
            Datatype::Enum { base, members }
                if matches!(**base, Datatype::FixedPoint { size: 1, .. })
                    && members.iter().any(|it| it.name == "TRUE") =>
            {
                Element::parse("bool").map(Self::Number)
            }
            Datatype::String { size: StringSize::Fixed(size), .. } => {
                Ok(Self::Bytes((*size).into()))
            }
            Datatype::String { .. } | Datatype::VarLen { kind: VarLenKind::String, .. } => {
                Ok(Self::Text)
            }
            Datatype::VarLen { base, .. } => match Self::of(base)? {
                Self::Number(element) => Ok(Self::Sequence(element)),
                _ => Err(unsupported("ragged", "of other things than numbers")),
            },
            Datatype::Compound { .. } => Err(unsupported("structured", "compound")),
            _ => Err(unsupported("such", "neither integer nor IEEE float")),
        }
    }
}

/// Refuses numbers with unused bits and floats that are not IEEE's, such as bfloat16. The library
/// takes those for the usual type of their size.
pub(super) fn refuse_odd_numbers(array: &Dataset) -> Result<()> {
    let is_usual = match (array.dtype(), &array.raw_datatype()?[..]) {
        (Datatype::FixedPoint { size, .. }, [_, _, _, _, _, _, _, _, _, _, bits, ..]) => {
            u16::from(*bits) == u16::from(*size) * 8
        }
        (Datatype::FloatingPoint { size, .. }, message) => {
            let mantissa = message.get(15).copied().unwrap_or(0);
            [(2, 10), (4, 23), (8, 52)].contains(&(*size, mantissa))
        }
        _ => true,
    };
    if is_usual { Ok(()) } else { Err(unsupported("such", "neither integer nor IEEE float")) }
}

/// Refuses a list of chunks that has room for wider rows. The library would take it for a list
/// without that room, and give other chunks.
pub(super) fn refuse_spare_columns(group: &Group, array: &Dataset) -> Result<()> {
    let (Some(chunk), Some(most)) = (array.chunks(), array.max_dims()) else { return Ok(()) };
    let sizes = chunk.into_iter().map(|size| u64::from(size).max(1));
    let mut axes = array.shape().iter().zip(most).zip(sizes).skip(1);
    if axes.all(|((own, most), size)| own.div_ceil(size) == most.div_ceil(size)) {
        return Ok(());
    }
    let (offsets, lengths) = (group.offset_size(), group.length_size());
    let header = ObjectHeader::parse_at_storage(group.storage(), array.address(), offsets, lengths);
    let is_list = header?.messages.iter().any(|message| match message {
        HdfMessage::DataLayout(message) => matches!(
            &message.layout,
            DataLayout::Chunked {
                chunk_indexing: Some(ChunkIndexing::FixedArray { .. } | ChunkIndexing::Implicit),
                ..
            }
        ),
        _ => false,
    });
    ensure!(
        !is_list,
        "its maxshape {most:?} is wider than its rows, which cannot be read in a file of this \
         libver; write it again without that maxshape"
    );
    Ok(())
}

/// The bytes of some rows of numbers, in their own order.
pub(super) fn numbers(array: &Dataset, element: Element, rows: Range<u64>) -> Result<Vec<u8>> {
    fn sized<const N: usize>(array: &Dataset, rows: Range<u64>) -> Result<Vec<u8>> {
        Ok(read::<Raw<N>>(array, rows)?
            .into_iter()
            .map(|it| it.0)
            .collect::<Vec<_>>()
            .into_flattened())
    }
    match element.size() {
        1 => sized::<1>(array, rows),
        2 => sized::<2>(array, rows),
        4 => sized::<4>(array, rows),
        _ => sized::<8>(array, rows),
    }
}

/// The bytes of each of some rows, whatever their length.
pub(super) fn bytes_by_row(array: &Dataset, cell: Cell, rows: Range<u64>) -> Result<Vec<Vec<u8>>> {
    let count = (rows.end - rows.start) as usize;
    match cell {
        Cell::Number(element) => {
            let bytes = numbers(array, element, rows)?;
            Ok(bytes.chunks((bytes.len() / count).max(1)).map(Vec::from).collect())
        }
        Cell::Bytes(_) => Ok(read::<Blob>(array, rows)?.into_iter().map(|it| it.0).collect()),
        Cell::Sequence(element) => {
            let resolve = |it: Blob| Ok(array.resolve_vlen_reference_bytes(&it.0, element.size())?);
            read(array, rows)?.into_iter().map(resolve).collect()
        }
        Cell::Text => bail!("it holds text"),
    }
}

fn read<T: H5Type>(array: &Dataset, Range { start, end }: Range<u64>) -> Result<Vec<T>> {
    let mut slice = SliceInfo::all(array.ndim().max(1));
    slice.selections[0] = SliceInfoElem::Slice { start, end, step: 1 };
    Ok(array.read_slice(&slice)?.into_raw_vec_and_offset().0)
}

/// An element of `N` bytes, undecoded.
#[derive(Clone)]
struct Raw<const N: usize>([u8; N]);

impl<const N: usize> H5Type for Raw<N> {
    fn hdf5_type() -> Datatype {
        Datatype::Opaque { size: N as u32, tag: String::new() }
    }

    fn from_bytes(bytes: &[u8], _: &Datatype) -> Result<Self, Error> {
        let other_size = |_| Error::InvalidData("an element has another size".into());
        bytes.try_into().map(Self).map_err(other_size)
    }

    fn element_size(_: &Datatype) -> usize {
        N
    }

    fn decode_vec(bytes: &[u8], _: &Datatype, count: usize) -> Option<Result<Vec<Self>, Error>> {
        (bytes.len() == count * N)
            .then(|| Ok(bytes.as_chunks().0.iter().copied().map(Self).collect()))
    }
}

/// An element of any size, undecoded.
#[derive(Clone)]
struct Blob(Vec<u8>);

impl H5Type for Blob {
    fn hdf5_type() -> Datatype {
        Datatype::Opaque { size: 0, tag: String::new() }
    }

    fn from_bytes(bytes: &[u8], _: &Datatype) -> Result<Self, Error> {
        Ok(Self(bytes.into()))
    }

    fn element_size(datatype: &Datatype) -> usize {
        dtype_element_size(datatype).unwrap_or(0)
    }
}
