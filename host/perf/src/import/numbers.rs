//! Numbers as spreadsheets write them, with either decimal mark and with grouped thousands.

use super::Outcome;

/// What may set thousands apart, besides the mark that is not the decimal one.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// How one file writes its numbers.
#[derive(Clone, Copy)]
pub struct Notation {
    decimal: char,
    /// Whether some number can be read in no other way.
    is_proven: bool,
}

impl Notation {
    pub const PLAIN: Self = Self { decimal: '.', is_proven: true };

    /// Each cell comes with its row. Where none decides, the delimiter does.
    pub fn infer<'a>(
        cells: impl Iterator<Item = (usize, &'a str)>,
        delimiter: u8,
    ) -> Outcome<Self> {
        let (mut proof, mut has_comma) = (None, false);
        for (place, cell) in cells.filter(|(_, cell)| cell.contains(['.', ','])) {
            let decimal = match (parse(cell, '.'), parse(cell, ',')) {
                (Some(_), None) => '.',
                (None, Some(_)) => ',',
                (either, _) => {
                    has_comma |= either.is_some() && cell.contains(',');
                    continue;
                }
            };
            let (first, first_place, example) = *proof.get_or_insert((decimal, place, cell));
            if first != decimal {
                return Err(format!(
                    "row {first_place} has '{example}' and row {place} has '{cell}'; \
                     use one decimal mark throughout"
                ));
            }
        }
        Ok(match proof {
            Some((decimal, ..)) => Self { decimal, is_proven: true },
            None if delimiter == b',' => Self { decimal: '.', is_proven: !has_comma },
            None => Self { decimal: if has_comma { ',' } else { '.' }, is_proven: false },
        })
    }

    pub fn parse(self, cell: &str) -> Option<f64> {
        parse(cell, self.decimal)
    }

    /// Refuses a size such as `1,024`, if nothing in the file says that it is not a fraction.
    pub fn check_size(self, place: usize, cell: &str) -> Outcome<()> {
        if self.is_proven || self.parse(cell).is_none_or(|size| size.fract() == 0.0) {
            return Ok(());
        }
        Err(format!(
            "row {place} has '{cell}', which could be a fraction or have its thousands set apart; \
             save the file without thousands separators"
        ))
    }
}

pub fn is_number(cell: &str) -> bool {
    parse(cell, '.').or_else(|| parse(cell, ',')).is_some()
}

fn parse(cell: &str, decimal: char) -> Option<f64> {
    if let (Ok(number), '.') = (cell.parse(), decimal) {
        return Some(number);
    }
    let cell = cell.replace('−', "-");
    let (whole, fraction) =
        cell.split_once(decimal).map_or((&*cell, None), |it| (it.0, Some(it.1)));
    let groups = Vec::from_iter(whole.split(|c| c == '.' || c == ',' || SPACERS.contains(&c)));
    if let [first, later @ ..] = &groups[..]
        && !later.is_empty()
    {
        let first = first.trim_start_matches(['-', '+']);
        let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
        let is_three_digits = |it: &&str| it.len() == 3 && it.bytes().all(|c| c.is_ascii_digit());
        if !leads || !later.iter().all(is_three_digits) {
            return None;
        }
    }
    let fraction = fraction.map(|fraction| format!(".{fraction}"));
    (groups.concat() + &fraction.unwrap_or_default()).parse().ok()
}
