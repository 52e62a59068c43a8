//! Reading files, and replacing them all at once. Errors leave it to the caller to name the file.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, BufWriter, Cursor, Read, Write};
use std::path::{Path, PathBuf};

use mxrs_core::{Error, Result, bail};
use mxrs_platform::files;

/// As many links in a row as Linux follows.
const MOST_LINKS: usize = 40;

pub(crate) fn io_error(error: io::Error) -> Error {
    Error::new(error.to_string())
}

/// Opens a file, and says how long it is.
pub fn open_file(path: &Path) -> Result<(Box<dyn Read>, u64)> {
    let mut file = File::open(path).map_err(io_error)?;
    let metadata = file.metadata().map_err(io_error)?;
    if metadata.is_file() {
        return Ok((Box::new(BufReader::new(file)), metadata.len()));
    }
    // A pipe reveals its length only by ending.
    let mut bytes = Vec::new();
    let length = file.read_to_end(&mut bytes).map_err(io_error)?;
    Ok((Box::new(Cursor::new(bytes)), length as u64))
}

pub fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(io_error)
}

/// All or nothing, as [`replace_file`] is.
pub fn write_text(path: &Path, text: &str) -> Result<()> {
    replace_file(path, |sink| sink.write_all(text.as_bytes()).map_err(io_error))
}

/// Gives `path` the bytes that `write` produces. If anything fails, or the process dies, a file that was
/// there stays as it was. Pipes and devices cannot be replaced, so they are written directly.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let target = follow_links(path)?;
    // Opening first refuses a write-protected file, which a rename would replace regardless.
    let replaced = match OpenOptions::new().write(true).open(path) {
        Ok(file) => {
            let metadata = file.metadata().map_err(io_error)?;
            if !metadata.is_file() {
                return write_buffered(&file, write);
            }
            // An unlinked file, reached through /proc/self/fd, has no name to rename to.
            if !files::is_named(&metadata, &target) {
                file.set_len(0).map_err(io_error)?;
                return write_buffered(&file, write);
            }
            Some(metadata)
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(io_error(error)),
    };

    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut builder = tempfile::Builder::new();
    if let Some(permissions) = files::usual_permissions() {
        builder.permissions(permissions);
    }
    let draft = builder
        .prefix(".mxrs-save-")
        .tempfile_in(folder)
        .map_err(|error| io_error(error).within("creating a file beside it"))?;
    if let Some(replaced) = replaced {
        files::copy_owner(&replaced, draft.as_file());
        draft.as_file().set_permissions(replaced.permissions()).map_err(io_error)?;
    }
    write_buffered(draft.as_file(), write)?;
    draft.as_file().sync_all().map_err(io_error)?;
    draft.persist(&target).map_err(|failure| io_error(failure.error))?;
    // The save has happened by now, and some file systems cannot sync a folder.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

fn write_buffered(file: &File, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut sink = BufWriter::new(file);
    write(&mut sink)?;
    sink.flush().map_err(io_error)
}

/// Unlike `canonicalize`, this also follows a link to a file that does not exist yet.
fn follow_links(path: &Path) -> Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..=MOST_LINKS {
        let Ok(next) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(next);
    }
    bail!("too many levels of symbolic links")
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_failed_save_leaves_the_earlier_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("net.params");
        write_text(&path, "earlier").unwrap();
        let failed = replace_file(&path, |sink| {
            sink.write_all(&[7; 100_000]).unwrap();
            bail!("the disk is full")
        });
        assert_eq!(failed.unwrap_err().message(), "the disk is full");
        assert_eq!(read_text(&path).unwrap(), "earlier");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn permissions_survive_and_a_new_file_gets_the_usual_ones() {
        let folder = tempfile::tempdir().unwrap();
        let (saved, plain) = (folder.path().join("saved"), folder.path().join("plain"));
        let mode = |path: &Path| fs::metadata(path).unwrap().mode() & 0o777;
        write_text(&saved, "one").unwrap();
        fs::write(&plain, "one").unwrap();
        assert_eq!(mode(&saved), mode(&plain));
        fs::set_permissions(&saved, Permissions::from_mode(0o640)).unwrap();
        write_text(&saved, "two").unwrap();
        assert_eq!(mode(&saved), 0o640);
    }

    #[test]
    fn a_link_stays_a_link_even_while_it_dangles() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("latest");
        symlink("epoch-7", &link).unwrap();
        for text in ["created", "replaced"] {
            write_text(&link, text).unwrap();
            assert!(link.is_symlink());
            assert_eq!(read_text(&folder.path().join("epoch-7")).unwrap(), text);
        }
    }

    #[test]
    fn a_loop_of_links_and_a_missing_folder_are_errors() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("loop");
        symlink("loop", &link).unwrap();
        assert!(write_text(&link, "").unwrap_err().message().contains("symbolic links"));
        assert!(
            write_text(&folder.path().join("absent/file"), "")
                .unwrap_err()
                .message()
                .contains("No such file")
        );
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn pipes_and_unlinked_files_are_written_directly() {
        let by_descriptor = |file: &dyn AsRawFd| PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        let (reader, writer) = io::pipe().unwrap();
        write_text(&by_descriptor(&writer), "piped").unwrap();
        drop(writer);
        let (contents, length) = open_file(&by_descriptor(&reader)).unwrap();
        assert_eq!((io::read_to_string(contents).unwrap().as_str(), length), ("piped", 5));

        let mut unlinked = tempfile::tempfile().unwrap();
        write_text(&by_descriptor(&unlinked), "nameless").unwrap();
        let mut text = String::new();
        unlinked.read_to_string(&mut text).unwrap();
        assert_eq!(text, "nameless");
    }
}
