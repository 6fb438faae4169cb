//! The arrays of one episode.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use hdf5_pure::{Dataset, Datatype, DatatypeByteOrder, Group};

use crate::element::{Element, unsupported};

/// Links can make a group its own member, and a search endless.
const MOST_DEPTH: usize = 16;
const MOST_GROUPS: usize = 10_000;

pub(super) struct Demo {
    /// Empty if it is the whole file.
    pub name: String,
    pub group: Group,
    /// Its arrays, by their paths.
    pub members: BTreeMap<String, Member>,
    pub length: u64,
}

pub(super) struct Member {
    pub shape: Vec<u64>,
    pub cell: Result<Cell, String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cell {
    Number(Element),
    /// A string of this many bytes, which may be a picture.
    Bytes(u64),
    Text,
}

impl Demo {
    pub fn new(name: String, group: Group) -> Result<Self> {
        let (mut members, mut pending) = (BTreeMap::new(), vec![(String::new(), group.clone())]);
        let mut searched = 0;
        while let Some((prefix, group)) = pending.pop() {
            searched += 1;
            let is_sane = searched <= MOST_GROUPS && prefix.matches('/').count() <= MOST_DEPTH;
            ensure!(
                is_sane,
                "it has over {MOST_GROUPS} groups, or they are over {MOST_DEPTH} deep"
            );
            for (name, dataset) in group.iter_datasets()? {
                let cell = cell_of(&dataset).map_err(|cause| format!("{cause:#}"));
                members.insert(format!("{prefix}{name}"), Member { shape: dataset.shape()?, cell });
            }
            pending.extend(group.iter_groups()?.map(|(name, it)| (format!("{prefix}{name}/"), it)));
        }
        let rows = |member: &Member| member.shape.first().copied();
        let of_action = ["actions", "action"].iter().find_map(|key| rows(members.get(*key)?));
        let length = of_action.or_else(|| members.values().filter_map(rows).max()).unwrap_or(0);
        Ok(Self { name, group, members, length })
    }

    /// Its name in a message.
    pub fn label(&self) -> &str {
        if self.name.is_empty() { "the episode" } else { &self.name }
    }
}

fn cell_of(dataset: &Dataset) -> Result<Cell> {
    let number = |kind: char, size: u32, order: &DatatypeByteOrder| match order {
        DatatypeByteOrder::LittleEndian => Element::parse(&format!("<{kind}{size}")),
        DatatypeByteOrder::BigEndian => Element::parse(&format!(">{kind}{size}")),
        _ => bail!("its byte order is not supported"),
    };
    let element = match &dataset.datatype()? {
        Datatype::FixedPoint { size, byte_order, layout }
            if u32::from(layout.bit_precision) == size.saturating_mul(8) =>
        {
            number(if layout.signed { 'i' } else { 'u' }, *size, byte_order)?
        }
        Datatype::FloatingPoint { size, byte_order, layout }
            if [(2, 10), (4, 23), (8, 52)].contains(&(*size, layout.mantissa_size)) =>
        {
            number('f', *size, byte_order)?
        }
        // It is how h5py saves a bool.
        Datatype::Enumeration { size: 1, members, .. }
            if members.iter().any(|it| it.name == "TRUE") =>
        {
            Element::parse("bool")?
        }
        Datatype::String { size, .. } => return Ok(Cell::Bytes((*size).into())),
        Datatype::VariableLength { is_string: true, .. } => return Ok(Cell::Text),
        Datatype::VariableLength { .. } => return Err(unsupported("ragged", "variable length")),
        Datatype::Compound { .. } => return Err(unsupported("structured", "compound")),
        _ => return Err(unsupported("such", "neither integer nor IEEE float")),
    };
    Ok(Cell::Number(element))
}
