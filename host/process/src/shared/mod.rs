//! Memory that the processes of one user share within one budget.
//!
//! Each part is a memfd, which siblings find by its name among each other's open files. So nothing
//! is left behind when the last of them is killed, and the size of `/dev/shm` is no limit.

mod field;
mod ring;

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::FromRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use field::FieldFile;
pub use ring::Ring;

/// Whoever holds a group's lock for longer than this has been stopped.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
const RING: &str = "cache";

/// The processes that draw on one budget.
#[derive(Clone, Copy)]
pub struct Group(pub u128);

/// A group's parts by their names, while no other process may add one.
struct Parts {
    prefix: String,
    found: BTreeMap<String, (PathBuf, u64)>,
    _lock: Option<UnixDatagram>,
}

impl Group {
    /// Finds a field, or makes it unless the group's fields would then pass `budget`.
    pub fn field(self, key: u128, bytes: u64, budget: u64) -> io::Result<Option<FieldFile>> {
        let (parts, name) = (self.parts()?, format!("{key:032x}"));
        let file = match parts.open(&name, bytes) {
            Some(file) => file,
            None if parts.field_bytes().saturating_add(bytes) > budget => return Ok(None),
            None => parts.create(&name, bytes)?,
        };
        Ok(Some(FieldFile(file)))
    }

    /// Finds or makes the cache. It gets what the fields leave of `budget`, and at least a sixth.
    pub fn ring(self, budget: u64, may_grow: fn() -> bool) -> io::Result<Ring> {
        let (parts, bytes) = (self.parts()?, Ring::file_bytes(budget));
        let file = parts.open(RING, bytes).map_or_else(|| parts.create(RING, bytes), Ok)?;
        let ring = Ring::new(file, budget, may_grow)?;
        ring.resize(budget.saturating_sub(parts.field_bytes()).max(budget / 6));
        Ok(ring)
    }

    fn parts(self) -> io::Result<Parts> {
        let prefix = format!("tensormill-{}-{:032x}-", user(), self.0);
        let (lock, mut found) = (lock(&prefix), BTreeMap::new());
        let is_process = |it: &fs::DirEntry| {
            it.file_name().to_str().is_some_and(|name| name.parse::<u32>().is_ok())
                && it.metadata().is_ok_and(|folder| folder.uid() == user())
        };
        for process in fs::read_dir("/proc")?.flatten().filter(is_process) {
            for link in fs::read_dir(process.path().join("fd")).into_iter().flatten().flatten() {
                let Some(name) = name_of(&link.path(), &prefix) else { continue };
                if let Ok(file) = fs::metadata(link.path()) {
                    found.entry(name).or_insert((link.path(), file.len()));
                }
            }
        }
        Ok(Parts { prefix, found, _lock: lock })
    }
}

impl Parts {
    fn field_bytes(&self) -> u64 {
        self.found.iter().filter(|(name, _)| *name != RING).map(|(_, (_, bytes))| bytes).sum()
    }

    fn open(&self, name: &str, bytes: u64) -> Option<File> {
        use std::os::fd::AsRawFd;
        let file = File::options().read(true).write(true).open(&self.found.get(name)?.0).ok()?;
        // The other process may have given that number to another file meanwhile.
        let own = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        let is_ours = |it: fs::Metadata| (it.uid(), it.len()) == (user(), bytes);
        (name_of(&own, &self.prefix)? == name && is_ours(file.metadata().ok()?)).then_some(file)
    }

    #[allow(unsafe_code)]
    fn create(&self, name: &str, bytes: u64) -> io::Result<File> {
        let (name, mut limit) = (
            CString::new(format!("{}{name}", self.prefix))?,
            libc::rlimit { rlim_cur: 0, rlim_max: 0 },
        );
        // SAFETY: the pointers are valid, and the descriptor is new, so the file is its only owner.
        let file = unsafe {
            // Passing `ulimit -f` would kill the process.
            if libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) != 0 || limit.rlim_cur < bytes {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            match libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => File::from_raw_fd(descriptor),
            }
        };
        file.set_len(bytes)?;
        add_seal(&file, libc::F_SEAL_SHRINK).map(|()| file)
    }
}

fn name_of(link: &std::path::Path, prefix: &str) -> Option<String> {
    let target = fs::read_link(link).ok()?;
    let name = target.to_str()?.strip_prefix("/memfd:")?.strip_prefix(prefix)?;
    Some(name.trim_end_matches(" (deleted)").into())
}

/// An abstract socket's name is free again as soon as its process ends, and is no file.
fn lock(name: &str) -> Option<UnixDatagram> {
    let (address, start) = (SocketAddr::from_abstract_name(name).ok()?, Instant::now());
    loop {
        match UnixDatagram::bind_addr(&address) {
            Err(it) if it.kind() == io::ErrorKind::AddrInUse && start.elapsed() < LOCK_PATIENCE => {
                std::thread::sleep(Duration::from_millis(1));
            }
            bound => return bound.ok(),
        }
    }
}

#[allow(unsafe_code)]
fn add_seal(file: &File, seal: libc::c_int) -> io::Result<()> {
    // SAFETY: the descriptor is open, and the call takes no pointer.
    match unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(file), libc::F_ADD_SEALS, seal) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[allow(unsafe_code)]
fn user() -> u32 {
    // SAFETY: the call takes no argument, and cannot fail.
    unsafe { libc::geteuid() }
}
