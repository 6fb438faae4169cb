//! Stored cells, and the text of their types.

use tensormill_kv::{Cell, Content, FieldType};

/// Whatever is taken for a cell or a type must be what writing it gives.
pub fn cell(input: &[u8]) -> Option<()> {
    if let Some(field_type) = str::from_utf8(input).ok().and_then(|text| text.parse().ok()) {
        assert_eq!(FieldType::to_string(&field_type).parse().ok(), Some(field_type));
        return Some(());
    }
    let cell = Cell::from_stored(input.into()).ok()?;
    let again = match cell.content() {
        Content::Tensor(view) => Cell::tensor(&view).expect("a tensor is a cell"),
        Content::Text(text) => Cell::text(text),
        Content::Json(json) => Cell::json(json).expect("JSON is a cell"),
        Content::Nested(value) => Cell::nested(&value).expect("a nested value is a cell"),
        _ => Cell::bytes(cell.payload()),
    };
    assert_eq!(again.stored(), input);
    assert!(FieldType::of_list(&[again]).length_of(&cell).is_some());
    Some(())
}
