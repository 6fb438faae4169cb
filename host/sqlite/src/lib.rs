//! A SQLite file that appears whole, commits durably, and is shared by processes.
//!
//! It has a rollback journal and no write-ahead log. A store at rest is then one file, which
//! reading never changes, and damage to a log cannot silently take commits away.
//!
//! Only SQLite may open such a file: closing any descriptor of it drops this process's locks.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior, ffi};
use tensormill_core::{Error, Observer, Result};
use tensormill_files::{partial_file_beside, scheme_of, sync_folder};

/// The size of a page. With the usual 4 kB, a page would hold a single user of k = 256.
pub const PAGE_BYTES: usize = 16_384;
/// How long to wait for another process's lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
/// SQLite's own handler backs off to 100 ms, and so starves beside a writer that never pauses.
const RETRY_INTERVAL: Duration = Duration::from_millis(1);

/// `EXTRA` also syncs the removal of the journal, which is what commits. `secure_delete` leaves no
/// old record for a damaged pointer to lead to.
const SETTINGS: &str = "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; \
    PRAGMA secure_delete = ON; PRAGMA cell_size_check = ON; PRAGMA trusted_schema = OFF";

/// What SQLite reports on a file system without locks, such as Lustre mounted without `flock`.
const LOCK_FAILURES: [i32; 3] =
    [ffi::SQLITE_IOERR_LOCK, ffi::SQLITE_IOERR_RDLOCK, ffi::SQLITE_IOERR_CHECKRESERVEDLOCK];

/// Why work on a file failed. The file's name is added on the way out.
pub enum Failure {
    /// SQLite has reported an error.
    Sqlite(rusqlite::Error),
    /// The system has reported an error.
    Io(io::Error),
    /// The file holds something that its format rules out.
    Damaged(String),
    /// An error that is already worded for the user.
    Other(Error),
}

/// The result of work on a file.
pub type Outcome<T> = Result<T, Failure>;

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// Where a database is, and who may stop a wait for it.
#[derive(Clone)]
pub struct DatabasePath {
    /// The path as the user gave it.
    pub name: String,
    /// Absolute, so that SQLite takes it for no URI, and a change of folder does not matter.
    path: PathBuf,
    observer: Arc<dyn Observer>,
    /// Advice to append to the error for a file that is no database.
    hint: &'static str,
}

impl DatabasePath {
    /// The database at `path`, which need not exist yet.
    pub fn new(path: &Path, observer: Arc<dyn Observer>) -> Result<Self> {
        let name = path.display().to_string();
        // The rest of an address may hold a password.
        if let Some(scheme) = scheme_of(path) {
            return Err(Error::usage(format!(
                "a {scheme}:// address is no file to keep a store in"
            )));
        }
        let path = std::path::absolute(path).map_err(|error| Error::file(&name, error))?;
        Ok(Self { name, path, observer, hint: "" })
    }

    /// Adds advice for someone who has given another kind of file.
    pub fn hint(self, hint: &'static str) -> Self {
        Self { hint, ..self }
    }

    /// Makes the file and its folders. If another process gets there first, its file stays.
    pub fn create(&self, fill: impl FnOnce(&Connection) -> Outcome<()>) -> Result<()> {
        self.attempt(|| {
            let mut journal = self.path.clone().into_os_string();
            journal.push("-journal");
            if fs::exists(&journal)? && !fs::exists(&self.path)? {
                let cause = "it is gone, but its journal is not; restore it or remove the journal";
                return Err(Error::file(&self.name, cause).into());
            }
            let folder = self.path.parent().unwrap_or(&self.path);
            let new_folders = folder.ancestors().take_while(|folder| !folder.exists()).count();
            fs::create_dir_all(folder)?;
            let guarded = partial_file_beside(&self.path)?;
            let partial = guarded.item.into_temp_path();

            let mut connection = self.connect(&partial)?;
            connection.pragma_update(None, "page_size", PAGE_BYTES as i64)?;
            connection.execute_batch("PRAGMA journal_mode = MEMORY")?;
            let transaction = connection.transaction()?;
            fill(&transaction)?;
            transaction.commit()?;
            drop(connection);

            match partial.persist_noclobber(&self.path) {
                Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => {
                    Err(lost.error.into())
                }
                _ => Ok(folder.ancestors().take(new_folders + 1).try_for_each(sync_folder)?),
            }
        })
    }

    /// Runs work, and words its failure for the user.
    pub fn attempt<T>(&self, work: impl FnOnce() -> Outcome<T>) -> Result<T> {
        work().map_err(|failure| match failure {
            Failure::Other(error) => error,
            Failure::Io(error) => Error::file(&self.name, error),
            Failure::Damaged(cause) => Error::file(&self.name, format!("it is damaged: {cause}")),
            Failure::Sqlite(error) => self.explain(&error),
        })
    }

    fn explain(&self, error: &rusqlite::Error) -> Error {
        let cause = match error.sqlite_error_code() {
            _ if error
                .sqlite_extended_error_code()
                .is_some_and(|it| LOCK_FAILURES.contains(&it)) =>
            {
                "its file system cannot lock it; keep it on a local disk".into()
            }
            Some(ErrorCode::OutOfMemory) => {
                return Error::Memory(format!("{}: SQLite is out of memory", self.name));
            }
            Some(ErrorCode::PermissionDenied) => "the system does not permit locking it".into(),
            Some(ErrorCode::DatabaseBusy) if self.observer.is_cancelled() => {
                return Error::Cancelled;
            }
            Some(ErrorCode::DatabaseBusy) => {
                format!("another connection has kept it locked for {LOCK_TIMEOUT:?}")
            }
            Some(ErrorCode::NotADatabase) => {
                format!("it is damaged, or no SQLite database{}", self.hint)
            }
            Some(ErrorCode::DatabaseCorrupt) => format!("it is truncated or damaged: {error}"),
            Some(ErrorCode::DiskFull) => "the disk is full, so nothing was written".into(),
            Some(ErrorCode::SystemIoFailure) => format!("{error}; is the disk or a quota full?"),
            Some(ErrorCode::ReadOnly) => "it is read-only, or was moved while in use".into(),
            Some(ErrorCode::CannotOpen) => "it or its journal cannot be opened".into(),
            _ => format!("it is damaged: {error}"),
        };
        Error::file(&self.name, cause)
    }

    fn connect(&self, path: &Path) -> Outcome<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(path, flags)?;
        let (observer, mut since) = (self.observer.clone(), Instant::now());
        connection.busy_handler(Some(move |earlier_tries| {
            if earlier_tries == 0 {
                since = Instant::now();
            }
            std::thread::sleep(RETRY_INTERVAL);
            since.elapsed() < LOCK_TIMEOUT && !observer.is_cancelled()
        }))?;
        // A file from elsewhere gets to run no SQL of its own.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        connection.execute_batch(SETTINGS)?;
        Ok(connection)
    }
}

/// An open file. It holds no lock between transactions.
pub struct Database {
    /// Where the file is.
    pub place: DatabasePath,
    /// Unset only while it is dropped.
    connection: Option<Connection>,
    process: u32,
}

impl Database {
    /// Opens a file that must exist and have its full length.
    pub fn open(place: DatabasePath) -> Result<Self> {
        let connection = place.attempt(|| {
            let file = fs::metadata(&place.path)?;
            if !file.is_file() {
                return Err(Error::file(&place.name, "it is not a file").into());
            }
            let mut connection = place.connect(&place.path)?;
            check_length(&*connection.transaction()?, &place)?;
            Ok(connection)
        })?;
        Ok(Self { place, connection: Some(connection), process: std::process::id() })
    }

    /// Runs work in a transaction. An immediate one commits if the work succeeds.
    pub fn transact<T>(
        &mut self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection, &DatabasePath) -> Outcome<T>,
    ) -> Result<T> {
        // SQLite forbids the use of a connection from before a fork.
        if self.process != std::process::id() {
            *self = Self::open(self.place.clone())?;
        }
        self.place.attempt(|| {
            let connection = self.connection.as_mut().ok_or(rusqlite::Error::InvalidQuery)?;
            let transaction = connection.transaction_with_behavior(behavior)?;
            let done = work(&transaction, &self.place);
            if self.process != std::process::id() {
                std::mem::forget(transaction);
                return Err(Error::usage("a change cannot go on in a fork's child").into());
            }
            let done = done?;
            // A read that has got around damage could not commit, and has no need to.
            if matches!(behavior, TransactionBehavior::Immediate) {
                transaction.commit()?;
            }
            Ok(done)
        })
    }
}

/// In a fork's child, closing a connection could roll back what the parent is writing.
impl Drop for Database {
    fn drop(&mut self) {
        std::mem::forget(self.connection.take_if(|_| self.process != std::process::id()));
    }
}

/// What tells one kind of store from other databases.
pub struct Format {
    /// Its name in messages.
    pub kind: &'static str,
    /// The value of SQLite's `application_id`.
    pub application: i32,
    /// The highest value of SQLite's `user_version`. Every version from 1 up is read.
    pub version: i32,
    /// The statements that create the tables that all its versions have.
    pub tables: [&'static str; 2],
}

impl Format {
    /// Gives an empty database this format.
    pub fn write(&self, connection: &Connection) -> Outcome<()> {
        connection.pragma_update(None, "application_id", self.application)?;
        connection.pragma_update(None, "user_version", self.version)?;
        Ok(self.tables.iter().try_for_each(|table| connection.execute_batch(table))?)
    }

    /// Refuses a database of any other format.
    pub fn check(&self, connection: &Connection, place: &DatabasePath) -> Outcome<()> {
        let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        let refuse = |cause: String| Err(Error::file(&place.name, cause).into());
        if pragma("application_id")? != self.application {
            return refuse(format!("it is a SQLite database, but no {}", self.kind));
        }
        let (found, known) = (pragma("user_version")?, self.version);
        if !(1..=known).contains(&found) {
            return refuse(format!(
                "its format is version {found}, and this host reads up to {known}"
            ));
        }
        let matching = "SELECT count(*) FROM sqlite_schema WHERE sql IN (?, ?)";
        match connection.query_row(matching, self.tables, |row| row.get(0))? {
            2 => Ok(()),
            _ => Err(Failure::Damaged("its tables are not those of its format".into())),
        }
    }
}

/// SQLite takes an empty file for a new database, and the lost end of a last page for zeros.
fn check_length(transaction: &Connection, place: &DatabasePath) -> Outcome<()> {
    let pragma = |name| transaction.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    let needed = u64::from(pragma("page_count")?) * u64::from(pragma("page_size")?);
    let cause = match fs::metadata(&place.path)?.len() {
        len if needed == 0 => format!("it is truncated to {len} bytes, or was never a store"),
        len if len < needed => format!("it is truncated: it has {len} of {needed} bytes"),
        _ => return Ok(()),
    };
    Err(Error::file(&place.name, cause).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Silent;

    impl Observer for Silent {}

    #[test]
    fn a_failure_of_the_system_is_not_blamed_on_the_file_or_the_disk() {
        let place = DatabasePath::new(Path::new("store"), Arc::new(Silent)).unwrap();
        for (code, expected) in [
            (ffi::SQLITE_NOMEM, "store: SQLite is out of memory"),
            (ffi::SQLITE_PERM, "store: the system does not permit locking it"),
            (ffi::SQLITE_IOERR_LOCK, "store: its file system cannot lock it"),
        ] {
            let error = rusqlite::Error::SqliteFailure(ffi::Error::new(code), None);
            let message = place.explain(&error).to_string();
            assert!(message.starts_with(expected), "{message}");
        }
    }
}
