//! CSV as people save it.

use csv::{ReaderBuilder, StringRecord};

use super::Outcome;
use super::numbers::Notation;
use super::sheet::{Row, Sheet, column_name, is_latency_column, marks_header_row};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far down the header is looked for, below titles and notes.
const MOST_TITLE_ROWS: usize = 50;

pub fn read(text: &str) -> Outcome<Sheet> {
    let found = DELIMITERS.into_iter().filter_map(|delimiter| {
        let candidates = records(text, delimiter).take(MOST_TITLE_ROWS).enumerate();
        let headers = candidates.map(|(at, (_, record))| (names(&record), at, delimiter));
        headers
            .filter(|(names, ..)| names.len() > 1 && names.iter().any(|it| marks_header_row(it)))
            .min_by_key(|(names, ..)| names.iter().filter(|name| !name.is_empty()).count() < 2)
    });
    let Some((names, at, delimiter)) = found.max_by_key(|(names, ..)| names.len()) else {
        let first = text.trim_start().lines().next().unwrap_or_default();
        return Err(format!(
            "it has no header with `op` and `latency_us`, nor one of Ascend, aiconfigurator or \
             Vidur; it begins '{}'",
            &first[..first.floor_char_boundary(80)]
        ));
    };
    let is_repeated =
        |&(at, name): &(usize, &String)| !name.is_empty() && names[..at].contains(name);
    if let Some((_, name)) = names.iter().enumerate().find(is_repeated) {
        return Err(format!("it has two columns named '{name}'"));
    }

    let mut rows = Vec::new();
    for (place, record) in records(text, delimiter).skip(at + 1) {
        let mut cells = Vec::from_iter(record.iter().map(|cell| clean(cell).to_owned()));
        if cells.iter().skip(names.len()).any(|cell| !cell.is_empty()) {
            return Err(format!(
                "row {place} has {} cells, and the header {}; a cell with '{}' in it needs quotes",
                cells.len(),
                names.len(),
                char::from(delimiter).escape_default()
            ));
        }
        if cells.iter().any(|cell| cell.lines().count() > 2 && cell.contains(char::from(delimiter)))
        {
            return Err(format!("row {place} opens a quotation that runs on through later rows"));
        }
        cells.resize(names.len(), String::new());
        let is_header_again =
            cells.iter().zip(&names).all(|(cell, name)| column_name(cell) == *name);
        if !is_header_again && cells.iter().any(|cell| !cell.is_empty()) {
            rows.push(Row { place, cells });
        }
    }
    // Only columns that are read as numbers have a say. A shape such as `136,5120` is none.
    let has_shapes = names.iter().any(|name| name == "input_shapes");
    let is_numeric = |name: &str| is_latency_column(name) || !has_shapes && name != "version";
    let numeric = Vec::from_iter((0..names.len()).filter(|&at| is_numeric(&names[at])));
    let cells = rows.iter().flat_map(|row| numeric.iter().map(|&at| (row.place, &*row.cells[at])));
    let mut titles = records(text, delimiter).take(at).map(|it| Vec::from_iter(&it.1).join(":"));
    let device = titles.find_map(|title| crate::devices::in_title(&title).map(String::from));
    let is_other = |row: &&Row| {
        let title = row.cells.join(":");
        let named = crate::devices::in_title(&title).filter(|_| title.starts_with('#'));
        named.is_some() && named != device.as_deref()
    };
    if let Some(Row { place, .. }) = rows.iter().find(is_other) {
        return Err(format!(
            "row {place} names another device; split the file there, or add a column `device`"
        ));
    }
    Ok(Sheet { notation: Notation::infer(cells, delimiter)?, names, rows, device })
}

/// The records, each with its line. Rows may have any length, and the text is valid, so none can
/// fail.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true);
    // The reader's own count is behind after empty lines, and misses bare carriage returns.
    let (mut line, mut counted) = (1, 0);
    reader.from_reader(text.as_bytes()).into_records().flatten().map(move |record| {
        let after_previous = record.position().map_or(0, |position| position.byte() as usize);
        let start = text.len() - text[after_previous..].trim_start_matches(['\r', '\n']).len();
        let passed = &text[counted..start];
        line += passed.matches('\n').count().max(passed.matches('\r').count());
        counted = start;
        (line, record)
    })
}

fn names(record: &StringRecord) -> Vec<String> {
    record.iter().map(column_name).collect()
}

/// A cell without spaces, a second pair of quotes, or the marks that make a spreadsheet keep it as
/// text.
fn clean(cell: &str) -> &str {
    let cell =
        cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'));
    cell.trim_start_matches("=\"").trim_start_matches('\'').trim_matches('"').trim()
}
