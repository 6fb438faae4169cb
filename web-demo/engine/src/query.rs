//! A line that is typed in the latency view, as the command would get it from a shell.

use tensormill_perf::Call;
use wasm_bindgen::prelude::*;

use crate::message;
use crate::profile::{call, to_jco};

/// The words of a line. A key's text goes on to the next `NAME=` or flag, so it needs no quotes.
#[wasm_bindgen(js_name = splitWords)]
pub fn split_words(line: &str) -> Result<Vec<String>, String> {
    let mut words: Vec<String> = Vec::new();
    let is_key = |word: &str| word.split_once('=').is_some_and(|it| it.1.parse::<f64>().is_err());
    for word in shlex::split(line).ok_or("a quotation mark is not closed")? {
        match words.last_mut().filter(|last| is_key(last) && !last.starts_with("--")) {
            Some(last) if !word.contains('=') && !word.starts_with("--") => {
                *last += &format!(" {word}");
            }
            _ => words.push(word),
        }
    }
    Ok(words)
}

/// Reads what follows `tensormill perf lookup SOURCE`.
#[wasm_bindgen(js_name = parseCall)]
pub fn parse_call(line: &str) -> Result<JsValue, String> {
    let (mut words, mut plain) = (split_words(line)?.into_iter(), Vec::new());
    let (mut shapes, mut dtypes) = (None, None);
    while let Some(word) = words.next() {
        let (name, value) = word.split_once('=').map_or((&word[..], None), |it| (it.0, Some(it.1)));
        let flag = match name {
            "--shapes" => &mut shapes,
            "--dtypes" | "--dtype" => &mut dtypes,
            _ if name.starts_with("--") => return Err(format!("{name} is not taken here")),
            _ => {
                plain.push(word);
                continue;
            }
        };
        let value = value.map(String::from).or_else(|| words.next());
        if flag.replace(value.ok_or(format!("{name} needs a value"))?).is_some() {
            return Err(format!("{name} is given twice"));
        }
    }
    let (operator, values) = plain.split_first().ok_or("start with the operator")?;
    let parsed = Call::from_words(operator, values, shapes.as_deref(), dtypes.as_deref());
    to_jco(&call(&parsed.map_err(message)?))
}
