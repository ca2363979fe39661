//! Reloading a policy file.
//!
//! The path is looked at afresh each time, so a rename over it or a swap of any symbolic link on
//! the way to it is seen like a write, on any file system.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Weak,
    thread,
    time::{Duration, SystemTime},
};

use super::{Action, Plane, Why, versions::Draft};
use crate::{Digest, Policy, PolicyError};

const INTERVAL: Duration = Duration::from_millis(100);

/// A file is read once it has stood still for this many looks, so not while it is being written,
/// and again two seconds later, since some file systems tell the time in whole seconds.
const READ_AFTER: [u32; 2] = [2, 22];

#[derive(PartialEq)]
struct Looks {
    target: PathBuf,
    bytes: u64,
    modified: Option<SystemTime>,
    /// Copies that keep their times, and changes of permissions, show only here.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

fn looks(path: &Path) -> Option<Looks> {
    #[cfg(unix)]
    use std::os::unix::fs::MetadataExt;

    let file = fs::metadata(path).ok()?;
    Some(Looks {
        target: fs::canonicalize(path).ok()?,
        bytes: file.len(),
        modified: file.modified().ok(),
        #[cfg(unix)]
        inode: (file.ino(), file.ctime(), file.ctime_nsec()),
    })
}

/// Watches the file for as long as the limiter lives.
pub(super) fn watch(plane: &Weak<Plane>, path: &Path) {
    // A pipe can be read only once.
    if fs::metadata(path).is_ok_and(|file| !file.is_file()) {
        return;
    }
    let (mut last, mut unchanged) = (looks(path), 0_u32);
    loop {
        thread::sleep(INTERVAL);
        let Some(plane) = plane.upgrade() else { return };
        let now = looks(path);
        unchanged = if now == last { unchanged.saturating_add(1) } else { 0 };
        last = now;
        if READ_AFTER.contains(&unchanged) {
            let read = Policy::from_file(path);
            if looks(path) == last {
                plane.reload(read, path);
            }
        }
    }
}

impl Plane {
    fn reload(&self, read: Result<Policy, PolicyError>, path: &Path) {
        self.set_policy_error(read.as_ref().err().map(ToString::to_string));
        let Ok(policy) = read else { return };
        if self.in_force.lock().digest == Digest::of(policy.to_toml().as_bytes()) {
            return;
        }
        let why = Why::new("file", format!("{} changed", path.display()));
        if let Ok(revision) = self.place(&Draft::new(policy.to_toml(), &why, None), None) {
            self.adopt(revision, policy, Action::ReloadPolicy);
            self.compile();
        }
    }
}
