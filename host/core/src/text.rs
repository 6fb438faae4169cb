//! Text for people to read.

use std::borrow::Cow;
use std::fmt::Write;

use unit_prefix::NumberPrefix;

/// Escapes the characters that would move a terminal's cursor or reorder a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if steers(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

/// Character references for all that XML or Markdown could take for markup.
pub fn escape_markup(text: &str) -> String {
    let escape = |c: char| match c {
        '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER.into(),
        _ if c.is_ascii_punctuation() && !",.-'()=/;".contains(c) => format!("&#{};", c as u32),
        _ => c.into(),
    };
    printable(text).chars().map(escape).collect()
}

/// Text from a stranger, cut to a length that a message can quote.
pub fn shortened(text: &str) -> String {
    const MOST_BYTES: usize = 2000;
    let kept = &text[..text.floor_char_boundary(MOST_BYTES)];
    if kept.len() < text.len() { format!("{kept}…") } else { kept.into() }
}

/// What to tell someone who typed an unknown name: the nearest known one, or the choices.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_LISTED: usize = 12;
    let known: Vec<&str> = known.into_iter().collect();
    let distance = |name: &str| strsim::osa_distance(&typed.to_lowercase(), &name.to_lowercase());
    let is_close = |name: &&&str| {
        distance(name) <= name.len().div_ceil(3) || name.rsplit(['/', '.']).next() == Some(typed)
    };
    if let Some(nearest) = known.iter().filter(is_close).min_by_key(|name| distance(name)) {
        return format!("did you mean '{nearest}'?");
    }
    if known.is_empty() {
        return "there are none".into();
    }
    let mut choices = format!("choose from {}", known[..known.len().min(MOST_LISTED)].join(", "));
    if known.len() > MOST_LISTED {
        let _ = write!(choices, " and {} more", known.len() - MOST_LISTED);
    }
    choices
}

/// A size in decimal units, such as `2.84 GB`.
pub fn bytes(count: u64) -> String {
    match NumberPrefix::decimal(count as f64) {
        NumberPrefix::Standalone(_) => format!("{count} B"),
        NumberPrefix::Prefixed(prefix, value) => {
            let decimals = 2 - (value as u32).ilog10() as usize;
            format!("{value:.decimals$} {prefix}B")
        }
    }
}

/// A count and its noun, such as `1 episode` or `22,560 windows`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", grouped(count))
}

/// A number with its thousands set apart.
pub fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// Bytes in lowercase hexadecimal.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The text of a file as editors save it: UTF-8, or UTF-8 or UTF-16 after a byte order mark.
pub fn decode(bytes: &[u8]) -> Result<String, &'static str> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed { Err("it is not text in UTF-8 or UTF-16") } else { Ok(text.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_terminal_controls_only() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}x"), "é\\u{1b}[2J\\n\\u{202e}x");
    }

    #[test]
    fn suggests_a_near_name_or_lists_the_choices() {
        let known = ["action", "obs/state"];
        assert_eq!(suggest("acton", known), "did you mean 'action'?");
        assert_eq!(suggest("state", known), "did you mean 'obs/state'?");
        assert_eq!(suggest("reward", known), "choose from action, obs/state");
    }

    #[test]
    fn counts_read_as_english() {
        assert_eq!(
            [counted(1, "batch"), counted(1_002_030, "batch")],
            ["1 batch", "1,002,030 batches"]
        );
    }

    #[test]
    fn sizes_have_three_digits() {
        assert_eq!(
            [999, 1000, 28_400_000, 453_000_000].map(bytes),
            ["999 B", "1.00 kB", "28.4 MB", "453 MB"]
        );
    }
}
