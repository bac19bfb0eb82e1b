//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::{fs, io::ErrorKind, os::unix::fs::MetadataExt, path::Path};

use anyhow::{Context, ensure};

/// The password for a host, port, database and user. A file that does not exist has none.
///
/// An error says why the file must be ignored.
pub(super) fn look_up(file: &Path, login: [&str; 4]) -> anyhow::Result<Option<Vec<u8>>> {
    let ignored = || format!("the password file {} was ignored", file.display());
    let metadata = match fs::metadata(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        metadata => metadata.with_context(ignored)?,
    };
    ensure!(metadata.is_file(), "{}, because it is not a plain file", ignored());
    ensure!(metadata.mode() & 0o077 == 0, "{}, because others have access to it; run chmod 600 on it", ignored());
    Ok(first_match(&fs::read(file).with_context(ignored)?, login))
}

fn first_match(contents: &[u8], login: [&str; 4]) -> Option<Vec<u8>> {
    let lines = contents.split(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let mut entries = lines.filter(|line| !line.starts_with(b"#"));
    let rest = entries.find_map(|line| login.into_iter().try_fold(line, after_matching_field))?;
    Some(unescape_password(rest)).filter(|password| !password.is_empty())
}

/// The rest of a line, if its first field is `*` or `wanted`.
///
/// As in libpq, a colon ends the field only once all of `wanted` has been matched, so `::1` needs no escapes.
fn after_matching_field<'a>(line: &'a [u8], wanted: &str) -> Option<&'a [u8]> {
    if let Some(rest) = line.strip_prefix(b"*:") {
        return Some(rest);
    }
    let rest =
        wanted.bytes().try_fold(line, |rest, byte| rest.strip_prefix(b"\\").unwrap_or(rest).strip_prefix(&[byte]));
    rest?.strip_prefix(b":")
}

/// The password ends at the first colon that has no backslash before it.
fn unescape_password(field: &[u8]) -> Vec<u8> {
    let mut bytes = field.iter().copied();
    let next_byte = || match bytes.next()? {
        b':' => None,
        b'\\' => bytes.next().or(Some(b'\\')),
        byte => Some(byte),
    };
    std::iter::from_fn(next_byte).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_that_matches_gives_the_password() {
        let rows = [
            ("::1:5432:log:ann:one", Some("one")),
            (r"\:\:1:*:*:*:a\:b\\c:comment", Some(r"a:b\c")),
            ("*:*:*:bob:one\n*:*:*:ann:two\r\n*:*:*:*:three", Some("two")),
            ("*:*:*:*: one \\", Some(" one \\")),
            ("*:*:*:*:\n*:*:*:*:two", None),
            ("#*:*:*:*:one\n\n*:543:*:*:one\n*:54321:*:*:one\n*:*:l*:*:one\n\\*:*:*:*:one\n*:*:*:ann", None),
        ];
        for (contents, password) in rows {
            let found = first_match(contents.as_bytes(), ["::1", "5432", "log", "ann"]);
            assert_eq!(found.as_deref(), password.map(str::as_bytes), "{contents}");
        }
    }
}
