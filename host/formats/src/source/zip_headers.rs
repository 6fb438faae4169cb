//! A zip's directory, held against its members' own headers.
//!
//! No checksum covers names or their count, so damage there would rename or hide a member. The zip
//! crate's own check reads every header, and refuses the repeated names that Zarr's writer leaves.

use anyhow::{Result, ensure};

use super::File;

const LOCAL: &[u8] = b"PK\x03\x04";
const LISTED: &[u8] = b"PK\x01\x02";

/// The header before a member's data.
pub(super) struct LocalHeader {
    pub name: Vec<u8>,
    pub data_start: u64,
}

impl LocalHeader {
    pub fn read(archive: &File, start: u64) -> Result<Self> {
        let mut header = [0; 30];
        archive.read_at(start, &mut header)?;
        ensure!(header.starts_with(LOCAL), "the zip member's header is damaged");
        let (name_start, name_len) = (start + header.len() as u64, length(&header, 26));
        let name = archive.read(name_start, name_len)?;
        Ok(Self { name, data_start: name_start + name_len + length(&header, 28) })
    }
}

/// A member's entry in the directory.
pub(super) struct Listing {
    pub name: Vec<u8>,
    end: u64,
}

impl Listing {
    pub fn read(archive: &File, start: u64) -> Result<Self> {
        let mut header = [0; 46];
        archive.read_at(start, &mut header)?;
        let (name_start, name_len) = (start + header.len() as u64, length(&header, 28));
        let name = archive.read(name_start, name_len)?;
        Ok(Self { name, end: name_start + name_len + length(&header, 30) + length(&header, 32) })
    }
}

/// Refuses a directory that goes on after the last entry that it counts. An archiver without zip64
/// writes such a one too, for over 65,535 members.
pub(super) fn check_count(archive: &File, last_listing: u64) -> Result<()> {
    let next = archive.read(Listing::read(archive, last_listing)?.end, 4)?;
    ensure!(next != LISTED, "its directory lists more members than it counts");
    Ok(())
}

fn length(header: &[u8], at: usize) -> u64 {
    u16::from_le_bytes([header[at], header[at + 1]]).into()
}
