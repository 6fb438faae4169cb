//! The cache of compiled code.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tensormill::{Host, TransformSpec};

use crate::support::*;

/// Loads the plugin anew, and checks that it works.
fn use_cache(folder: &Path) {
    let host = Host::new().cache(Some(folder.into()));
    let clip = plugin("clip");
    host.compile(&clip).unwrap();
    let recipe = chunks().episodes(0..1).transform(TransformSpec::new("clip"));
    assert_eq!(
        values(&loader(&demo(), &recipe, &Host::new().plugin(clip)).unwrap(), "action")[0],
        5.0
    );
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn racing_loads_leave_one_private_entry_that_is_reused_until_damaged() {
    let home = tempfile::tempdir().unwrap();
    let folder = &home.path().join("cache");
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| use_cache(folder)))));
    let [entry] = &entries(folder)[..] else { panic!("{:?}", entries(folder)) };
    assert_eq!([folder, entry].map(|path| fs::metadata(path).unwrap().mode() & 0o077), [0, 0]);

    let (file, whole) = (fs::metadata(entry).unwrap().ino(), fs::read(entry).unwrap());
    use_cache(folder);
    assert_eq!(fs::metadata(entry).unwrap().ino(), file, "it was compiled again");
    let mut flipped = whole.clone();
    flipped[whole.len() / 3] ^= 1;
    for damaged in [&flipped[..], &whole[..100], &[]] {
        fs::write(entry, damaged).unwrap();
        use_cache(folder);
        assert!(fs::read(entry).unwrap() == whole);
    }
}

#[test]
fn a_cache_that_others_can_write_to_or_that_cannot_exist_is_not_used() {
    let home = tempfile::tempdir().unwrap();
    fs::set_permissions(home.path(), fs::Permissions::from_mode(0o777)).unwrap();
    use_cache(home.path());
    assert_eq!(entries(home.path()).len(), 0);
    fs::write(home.path().join("file"), "").unwrap();
    use_cache(&home.path().join("file/cache"));
}
