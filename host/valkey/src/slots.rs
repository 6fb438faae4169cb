//! Which node of a cluster has which keys.

use std::collections::BTreeMap;

use redis::{Arg, Cmd, RedisResult, Value, cmd};

use crate::node::{Node, Place, parse};

const SLOTS: u16 = 16_384;

/// A single server has no ranges.
#[derive(Default, PartialEq)]
pub struct Slots {
    /// The last slot of each range, ascending, and its primary.
    ranges: Vec<(u16, Place)>,
    /// Replicas too. Any of them can tell who has taken over from a dead primary.
    pub nodes: Vec<Place>,
    /// Each primary, and those of its replicas that the cluster has not given up on.
    pub replicas: BTreeMap<Place, Vec<Place>>,
}

impl Slots {
    /// Asks the node at `place`.
    pub fn read(node: &mut Node, place: &Place) -> RedisResult<Self> {
        let mut slots = Self::default();
        for range in node.ask::<Vec<Vec<Value>>>(cmd("CLUSTER").arg("SLOTS"))? {
            let [_, last, nodes @ ..] = &range[..] else { continue };
            let mut places = Vec::new();
            for node in nodes {
                let Some([host, port, ..]) = node.as_sequence() else { continue };
                let host = parse::<Option<String>>(host.clone())?.filter(|it| !it.is_empty());
                places.push((host.unwrap_or_else(|| place.0.clone()), parse(port.clone())?));
            }
            let Some((primary, replicas)) = places.split_first() else { continue };
            slots.ranges.push((parse(last.clone())?, primary.clone()));
            slots.replicas.insert(primary.clone(), replicas.into());
            slots.nodes.extend(places);
        }
        slots.ranges.sort_unstable();
        slots.nodes.sort_unstable();
        slots.nodes.dedup();
        Ok(slots)
    }

    /// The primary that has a command's first key.
    pub fn owner(&self, command: &Cmd) -> Option<&Place> {
        if self.ranges.is_empty() {
            return None;
        }
        let mut words = command.args_iter().map(|word| match word {
            Arg::Simple(bytes) => bytes,
            _ => &[],
        });
        let before_key = if words.next()? == b"EVAL" { 2 } else { 0 };
        let slot = slot_of(words.nth(before_key)?);
        self.ranges.get(self.ranges.partition_point(|(last, _)| *last < slot)).map(|it| &it.1)
    }
}

/// The CRC-16/XMODEM of what stands in the key's first braces, or else of the whole key.
fn slot_of(key: &[u8]) -> u16 {
    let tag = key.iter().position(|&byte| byte == b'{').and_then(|open| {
        let rest = &key[open + 1..];
        rest.iter().position(|&byte| byte == b'}').filter(|&len| len > 0).map(|len| &rest[..len])
    });
    let step = |crc: u16, _| if crc >> 15 == 1 { crc << 1 ^ 0x1021 } else { crc << 1 };
    let add = |crc: u16, &byte: &u8| (0..8).fold(crc ^ u16::from(byte) << 8, step);
    tag.unwrap_or(key).iter().fold(0, add) % SLOTS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_has_the_slot_of_its_tag() {
        // The check value of CRC-16/XMODEM.
        assert_eq!([slot_of(b"123456789"), slot_of(b"a{123456789}{b}")], [0x31c3; 2]);
        assert_ne!(slot_of(b"{}{123456789}"), 0x31c3);
    }
}
