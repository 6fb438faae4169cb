//! Refusals.

use serde::de::DeserializeOwned;

use crate::Error;

/// A value, or a refusal that the user will read.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// A refusal with this cause.
    pub fn new(message: impl Into<String>) -> Self {
        Self { field: None, message: message.into() }
    }

    /// Names the field at fault.
    pub fn in_field(self, name: &str) -> Self {
        Self { field: Some(name.into()), ..self }
    }

    pub(crate) fn not_given(name: &str) -> Self {
        Self::new("it is not among the fields given").in_field(name)
    }
}

impl From<ndarray::ShapeError> for Error {
    fn from(error: ndarray::ShapeError) -> Self {
        Self::new(error.to_string())
    }
}

pub(crate) fn parse_config<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        // The position is in JSON that the host wrote, which the user never saw.
        let position = format!(" at line {} column {}", error.line(), error.column());
        Error::new(format!("bad configuration: {}", error.to_string().trim_end_matches(&position)))
    })
}
