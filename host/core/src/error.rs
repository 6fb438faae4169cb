//! What can go wrong.

/// The result of a Tensormill operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error whose message names the cause and where it lies.
///
/// Messages quote text from datasets and plugins as it is. Pass them through
/// [`text::printable`](crate::text::printable) on the way to a terminal.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file cannot be read or written, or holds something wrong.
    #[error("{file}: {}{cause}", .field.as_ref().map(|name| format!("field '{name}': ")).unwrap_or_default())]
    Data {
        /// The file, folder or URL.
        file: String,
        /// The field, if the fault lies in one.
        field: Option<String>,
        /// What is wrong.
        cause: String,
    },
    /// A recipe, option or argument is wrong.
    #[error("{0}")]
    Usage(String),
    /// The host cannot provide the memory that the job needs.
    #[error("{0}")]
    Memory(String),
}

impl Error {
    /// A fault in a file as a whole.
    pub fn file(file: impl ToString, cause: impl ToString) -> Self {
        Self::Data { file: file.to_string(), field: None, cause: cause.to_string() }
    }

    /// A fault in one field of a file.
    pub fn field(file: impl ToString, field: &str, cause: impl ToString) -> Self {
        let field = Some(field.to_owned());
        Self::Data { file: file.to_string(), field, cause: cause.to_string() }
    }

    /// A wrong recipe, option or argument.
    pub fn usage(cause: impl ToString) -> Self {
        Self::Usage(cause.to_string())
    }
}
