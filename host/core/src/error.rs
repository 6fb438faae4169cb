//! What can go wrong.

use crate::Limit;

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
    #[error("{}{cause}", place(Some(.file), .field))]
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
    /// There is no GPU, it has no room for the job, or it has been lost.
    #[error("{0}")]
    Device(String),
    /// A component turned down its configuration or input, as it is meant to.
    #[error("{}{plugin}: {cause}", place(.file.as_ref(), .field))]
    Refused {
        /// The component's name.
        plugin: String,
        /// The dataset that it was working on, if any.
        file: Option<String>,
        /// The field, if the fault lies in one.
        field: Option<String>,
        /// What the component said.
        cause: String,
    },
    /// A component misbehaved, or cannot be loaded. The host is unharmed.
    #[error("plugin '{plugin}' {fault}")]
    Plugin {
        /// The component's name.
        plugin: String,
        /// What it did.
        fault: Fault,
    },
    /// Another writer has changed users since they were read, so nothing was written.
    #[error("{file}: another writer has changed {}; reload and edit again", some_of(.users))]
    Conflict {
        /// The store.
        file: String,
        /// The users' ids.
        users: Vec<String>,
    },
    /// The [`Observer`](crate::Observer) asked to stop.
    #[error("cancelled")]
    Cancelled,
}

/// How a component misbehaved.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The file is not a component that this host can run.
    #[error("cannot be loaded: {0}")]
    Load(String),
    /// The component was stopped at a limit.
    #[error("went over its {limit} limit of {allowed}; {}", .limit.remedy())]
    Limit {
        /// The limit that was exceeded.
        limit: Limit,
        /// The limit's value, with its unit.
        allowed: String,
    },
    /// The component panicked with this message.
    #[error("panicked: {0}")]
    Panic(String),
    /// The component did something that WebAssembly forbids, such as reading outside its memory.
    #[error("crashed: {0}")]
    Trap(String),
    /// The component returned something that its interface or its own description rules out.
    #[error("broke its contract: {0}")]
    Contract(String),
}

fn place(file: Option<&String>, field: &Option<String>) -> String {
    let file = file.map(|file| format!("{file}: "));
    file.into_iter().chain(field.iter().map(|name| format!("field '{name}': "))).collect()
}

fn some_of(users: &[String]) -> String {
    match users {
        [] => "users".into(),
        [only] => format!("user '{only}'"),
        [first, others @ ..] => format!("user '{first}' and {} more", others.len()),
    }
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

    /// A component's misbehaviour.
    #[doc(hidden)]
    pub fn plugin(plugin: &str, fault: Fault) -> Self {
        Self::Plugin { plugin: plugin.into(), fault }
    }

    /// Names the field that memory or the device was wanted for.
    pub(crate) fn for_field(self, origin: &str, name: &str) -> Self {
        match self {
            Self::Memory(cause) => Self::Memory(Self::field(origin, name, cause).to_string()),
            Self::Device(cause) => Self::Device(Self::field(origin, name, cause).to_string()),
            other => other,
        }
    }

    /// Names the dataset in a refusal, which the component itself cannot know.
    pub(crate) fn working_on(mut self, origin: &str) -> Self {
        if let Self::Refused { file, .. } = &mut self {
            file.get_or_insert_with(|| origin.into());
        }
        self
    }
}
