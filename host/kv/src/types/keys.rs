//! The names of cells, fields and partitions.

use tensormill_core::{Error, Result};

const MOST_NAME_BYTES: usize = 1024;

/// The keys of a batch's cells, by sorted field and then by sample.
#[derive(Clone, Debug)]
pub struct Keys {
    text: String,
    offsets: Vec<u64>,
}

impl Keys {
    /// Takes a component's keys, if they name just these cells. Others would mix samples up.
    pub(crate) fn checked(
        text: Vec<u8>,
        offsets: Vec<u64>,
        fields: &[&str],
        indexes: &[u64],
    ) -> Result<Self, String> {
        let text = String::from_utf8(text).map_err(|_| "its keys are not UTF-8")?;
        let (keys, mut fields) = (Self { text, offsets }, fields.to_vec());
        let (given, wanted) = (keys.iter().len(), fields.len() * indexes.len());
        if given != wanted {
            return Err(format!("it gave {given} keys, not {wanted}"));
        }
        fields.sort_unstable();
        let cells = fields.iter().flat_map(|&field| indexes.iter().map(move |&at| (at, field)));
        let wrong = keys.iter().zip(cells).find(|&(key, cell)| parse_key(key) != Some(cell));
        match wrong.map(|(key, (index, field))| format!("it gave '{key}' for '{index}@{field}'")) {
            Some(cause) => Err(cause),
            None => Ok(keys),
        }
    }

    /// Each key.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        let key = |ends: &[u64]| self.text.get(ends[0] as usize..ends[1] as usize);
        self.offsets.windows(2).map(move |ends| key(ends).unwrap_or_default())
    }
}

/// The index and field of `<index>@<field>`. An index holds no `@`, so a field may.
pub fn parse_key(key: &str) -> Option<(u64, &str)> {
    let (digits, rest) = key.split_at(key.bytes().take_while(u8::is_ascii_digit).count());
    let is_canonical = digits == "0" || !digits.starts_with('0');
    digits.parse().ok().filter(|_| is_canonical).zip(rest.strip_prefix('@'))
}

/// Refuses a name that a field or a partition, as `what` says, cannot have.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    Err(Error::usage(match name.len() {
        0 => format!("a {what}'s name cannot be empty"),
        len if len > MOST_NAME_BYTES => {
            format!("a {what}'s name can have {MOST_NAME_BYTES} bytes, and one has {len}")
        }
        _ if name.contains('\0') => format!("a {what}'s name cannot hold NUL, as {name:?} does"),
        _ => return Ok(()),
    }))
}
