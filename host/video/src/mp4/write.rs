//! Writing an MP4 file of one track, whose pictures come at an even rate.

use std::io::{self, Seek, SeekFrom, Write};

/// A frame lasts this many ticks, so that rates such as 29.97 are exact.
const FRAME_TICKS: u32 = 1000;
/// Where the box of the packets starts, after the file's type.
const DATA_BOX: u64 = 24;
const FIRST_PACKET: u64 = DATA_BOX + 16;
const UNIT_MATRIX: [u32; 9] = [1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30];

pub fn boxed(kind: &[u8; 4], parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as u32 + 8).to_be_bytes(), kind, &body[..]].concat()
}

pub fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_be_bytes()).collect()
}

/// A full box that is a count and as many entries.
fn table<const N: usize>(kind: &[u8; 4], entries: impl IntoIterator<Item = [u32; N]>) -> Vec<u8> {
    let entries = Vec::from_iter(entries);
    boxed(kind, &[&words(&[0, entries.len() as u32]), &words(entries.as_flattened())])
}

struct Packet {
    size: u32,
    /// Its place among the pictures.
    place: u32,
    is_key: bool,
}

/// An MP4 file under way.
pub struct VideoWriter<W: Write + Seek> {
    out: W,
    packets: Vec<Packet>,
    bytes: u64,
}

impl<W: Write + Seek> VideoWriter<W> {
    /// Starts a file.
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&boxed(b"ftyp", &[b"isom\0\0\x02\0isommp41"]))?;
        out.write_all(b"\0\0\0\x01mdat\0\0\0\0\0\0\0\0")?;
        Ok(Self { out, packets: Vec::new(), bytes: 0 })
    }

    /// Adds the packet that is decoded next, with its place among all of the file's pictures.
    pub fn push(&mut self, packet: &[u8], place: u32, is_key: bool) -> io::Result<()> {
        self.packets.push(Packet { size: packet.len() as u32, place, is_key });
        self.bytes += packet.len() as u64;
        self.out.write_all(packet)
    }

    /// The pictures so far.
    pub fn frames(&self) -> u32 {
        self.packets.len() as u32
    }

    /// The bytes of their packets.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Writes the index. `description` is the box that describes the packets.
    pub fn finish(mut self, description: &[u8], fps: f64) -> io::Result<W> {
        let too_long = || io::Error::other("the video has too many frames for one file");
        let frames = self.frames();
        let duration = frames.checked_mul(FRAME_TICKS).ok_or_else(too_long)?;
        let timescale = (fps * f64::from(FRAME_TICKS)).round() as u32;
        let numbered = || (0u32..).zip(&self.packets);
        // No picture may be shown before it is decoded, so all are late, and the edit skips that.
        let delay = numbered().map(|(at, it)| at.saturating_sub(it.place)).max().unwrap_or(0);
        let delays = numbered().map(|(at, it)| [1, (it.place + delay - at) * FRAME_TICKS]);
        let sizes = Vec::from_iter(self.packets.iter().map(|it| it.size));
        let tables = [
            boxed(b"stsd", &[&words(&[0, 1]), description]),
            table(b"stts", [[frames, FRAME_TICKS]]),
            if delay > 0 { table(b"ctts", delays) } else { Vec::new() },
            table(b"stss", numbered().filter(|(_, it)| it.is_key).map(|(at, _)| [at + 1])),
            table(b"stsc", [[1, frames, 1]]),
            boxed(b"stsz", &[&words(&[0, 0, frames]), &words(&sizes)]),
            table(b"stco", [[FIRST_PACKET as u32]]),
        ];
        let in_this_file = boxed(b"dref", &[&words(&[0, 1]), &boxed(b"url ", &[&words(&[1])])]);
        let information = [
            boxed(b"vmhd", &[&words(&[1, 0, 0])]),
            boxed(b"dinf", &[&in_this_file]),
            boxed(b"stbl", &[&tables.concat()]),
        ];
        let media = [
            boxed(b"mdhd", &[&words(&[0, 0, 0, timescale, duration, 0x55c4_0000])]),
            boxed(b"hdlr", &[&[0; 8], b"vide", &[0; 13]]),
            boxed(b"minf", &[&information.concat()]),
        ];
        let side =
            |at: usize| description.get(at..at + 2).map_or([0; 4], |it| [it[0], it[1], 0, 0]);
        let header = words(&[3, 0, 0, 1, 0, duration, 0, 0, 0, 0]);
        let track = [
            boxed(b"tkhd", &[&header, &words(&UNIT_MATRIX), &side(32), &side(34)]),
            boxed(b"edts", &[&table(b"elst", [[duration, delay * FRAME_TICKS, 1 << 16]])]),
            boxed(b"mdia", &[&media.concat()]),
        ];
        let header = words(&[0, 0, 0, timescale, duration, 1 << 16, 1 << 24, 0, 0]);
        let header =
            boxed(b"mvhd", &[&header, &words(&UNIT_MATRIX), &words(&[0, 0, 0, 0, 0, 0, 2])]);
        self.out.write_all(&boxed(b"moov", &[&header, &boxed(b"trak", &[&track.concat()])]))?;
        self.out.seek(SeekFrom::Start(DATA_BOX + 8))?;
        self.out.write_all(&(self.bytes + 16).to_be_bytes())?;
        Ok(self.out)
    }
}
