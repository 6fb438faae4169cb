//! Work on many files at once, by threads that end with it.

use std::thread;

use tensormill_core::REMOTE_CONNECTIONS;

/// This many items are worth a thread, if each takes a system call or two.
pub(crate) const SMALL_ITEMS: usize = 128;
/// This many items are worth a thread, if each is a line of text to parse or to make.
pub(crate) const SHORT_ITEMS: usize = 4096;
const MOST_THREADS: usize = 16;

/// Each item's outcome, in order. Where no thread can start, as in a browser, this one does all.
pub(crate) fn map<T: Sync, U: Send>(
    items: &[T],
    fewest_in_a_share: usize,
    work: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    if items.len() <= fewest_in_a_share {
        return items.iter().map(work).collect();
    }
    let threads = thread::available_parallelism().map_or(1, |it| it.get().min(MOST_THREADS));
    in_shares(items, items.len().div_ceil(threads).max(fewest_in_a_share), work)
}

/// Like [`map`], for work that waits for a server.
pub(crate) fn request<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    in_shares(items, items.len().div_ceil(REMOTE_CONNECTIONS).max(1), work)
}

fn in_shares<T: Sync, U: Send>(items: &[T], share: usize, work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let (work, mut shares) =
        (|share: &[T]| Vec::from_iter(share.iter().map(&work)), items.chunks(share));
    let own = shares.next().unwrap_or_default();
    if own.len() == items.len() {
        return work(own);
    }
    thread::scope(|scope| {
        let start =
            |share| (share, thread::Builder::new().spawn_scoped(scope, move || work(share)));
        let others = Vec::from_iter(shares.map(start));
        let mut all = work(own);
        for (share, other) in others {
            all.extend(other.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| work(share)));
        }
        all
    })
}
