//! The decoders that no thread is using. All cameras share them, so that their memory does not grow
//! with the number of cameras or of a mixture's sources.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::cursor::Cursor;
use crate::mp4::Stream;

const MOST_KEPT: usize = 24;

/// Each with the reader that used it last, the most recently used last.
static ALL: Mutex<Vec<(u64, Cursor)>> = Mutex::new(Vec::new());

/// The lock is never waited for long, since a fork could leave it locked for ever.
fn all() -> Option<MutexGuard<'static, Vec<(u64, Cursor)>>> {
    (0..100).find_map(|_| ALL.try_lock().map_err(|_| std::thread::yield_now()).ok())
}

/// One reader's claim on the idle decoders.
pub struct Idle(u64);

impl Idle {
    pub fn new() -> Self {
        static READERS: AtomicU64 = AtomicU64::new(0);
        Self(READERS.fetch_add(1, Relaxed))
    }

    /// The one of its own that has the highest score, with that score.
    pub fn take_best(&self, score: impl Fn(&Cursor) -> Option<u32>) -> Option<(Cursor, u32)> {
        let mut all = all()?;
        let own = all.iter().enumerate().filter(|(_, (reader, _))| *reader == self.0);
        let (score, at) = own.filter_map(|(at, (_, cursor))| Some((score(cursor)?, at))).max()?;
        Some((all.remove(at).1, score))
    }

    /// A decoder for this stream. Another reader's may be in the middle of a long group, so it is
    /// taken only if there is no room for more.
    pub fn take_any(&self, stream: &Arc<Stream>) -> Option<Cursor> {
        let mut all = all()?;
        let own = all.iter().position(|(reader, it)| *reader == self.0 && it.stream == *stream);
        let any = || {
            all.iter().position(|(_, it)| it.stream == *stream).filter(|_| all.len() >= MOST_KEPT)
        };
        let at = own.or_else(any)?;
        let (reader, mut cursor) = all.remove(at);
        if reader != self.0 {
            cursor.leave();
        }
        Some(cursor)
    }

    pub fn give_back(&self, cursor: Cursor) {
        let oldest = all().and_then(|mut all| {
            all.push((self.0, cursor));
            (all.len() > MOST_KEPT).then(|| all.remove(0))
        });
        // After the lock, since closing a decoder takes a while.
        drop(oldest);
    }
}

impl Drop for Idle {
    fn drop(&mut self) {
        drop(
            all()
                .map(|mut all| Vec::from_iter(all.extract_if(.., |(reader, _)| *reader == self.0))),
        );
    }
}
