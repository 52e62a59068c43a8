//! Paths, owners and positioned reads.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

/// The path that a C string names, if the system can spell it.
pub fn path(bytes: &[u8]) -> Option<&Path> {
    Some(Path::new(OsStr::from_bytes(bytes)))
}

/// Reads from an offset, whatever the file's own position, which a forked child shares.
pub fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(bytes, offset)
}

/// What to ask for so that a temporary file is like any new one.
pub fn usual_permissions() -> Option<Permissions> {
    Some(Permissions::from_mode(0o666))
}

/// Does what it may: only root can give a file away, and only a member can give it to a group.
pub fn copy_owner(from: &Metadata, to: &File) {
    let _ = fchown(to, Some(from.uid()), None);
    let _ = fchown(to, None, Some(from.gid()));
}

/// Whether `name` leads to an open file.
pub fn is_named(file: &Metadata, name: &Path) -> bool {
    fs::metadata(name).is_ok_and(|named| (named.dev(), named.ino()) == (file.dev(), file.ino()))
}
