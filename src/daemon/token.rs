//! Tokens, and how a client on the same machine finds it.

use std::{
    fmt, fs,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use uuid::Uuid;

use crate::model::Invalid;

pub const TOKEN_VARIABLE: &str = "FAIRLOG_TOKEN";
const TOKEN_FILE: &str = "token";

/// It has no `Display`, and its `Debug` shows nothing, so that it cannot slip into a log.
#[derive(Clone)]
pub struct Token(String);

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token")
    }
}

impl Token {
    pub fn new(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Invalid("a token must be visible ASCII characters without spaces, and not empty".into()));
        }
        Ok(Self(text.into()))
    }

    pub fn from_environment() -> Result<Option<Self>, Invalid> {
        let set = std::env::var_os(TOKEN_VARIABLE).filter(|text| !text.is_empty());
        set.map(|text| {
            Self::new(&text.to_string_lossy()).map_err(|invalid| Invalid(format!("{TOKEN_VARIABLE}: {invalid}")))
        })
        .transpose()
    }

    pub fn read(path: &Path) -> io::Result<Self> {
        Self::new(&fs::read_to_string(path)?).map_err(io::Error::other)
    }

    /// The token of a folder, which is made if there is none, in a file that only its owner can read.
    pub fn of_folder(dir: &Path) -> io::Result<Self> {
        match Self::read(&file(dir)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let token = Self::random();
                write_private(&file(dir), format!("{}\n", token.0).as_bytes()).map(|()| token)
            }
            read => read,
        }
    }

    pub fn random() -> Self {
        Self(format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()))
    }

    /// Tokens are long and random, so a quick hash will do.
    pub fn hash(&self) -> blake3::Hash {
        blake3::hash(self.0.as_bytes())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

pub fn file(dir: &Path) -> PathBuf {
    dir.join(TOKEN_FILE)
}

fn write_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(contents)?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

/// A note in the user's own state folder that says where the token of the daemon on a local port is.
///
/// The daemon locks it. A note that is not locked is stale, and the port may now be somebody else's.
pub struct TokenLocator {
    path: PathBuf,
    _lock: fs::File,
}

impl TokenLocator {
    fn path(port: u16) -> Option<PathBuf> {
        Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("fairlog").join(format!("port-{port}")))
    }

    pub fn put_up(port: u16, token_file: &Path) -> io::Result<Self> {
        let path = Self::path(port).ok_or_else(|| io::Error::other("there is no home folder"))?;
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(&path))?;
        write_private(&path, std::path::absolute(token_file)?.as_os_str().as_encoded_bytes())?;
        let lock = fs::File::open(&path)?;
        lock.lock()?;
        Ok(Self { path, _lock: lock })
    }

    pub fn follow(port: u16) -> Option<Token> {
        let note = fs::File::open(Self::path(port)?).ok()?;
        note.try_lock_shared().err()?;
        Token::read(Path::new(&io::read_to_string(note).ok()?)).ok()
    }
}

impl Drop for TokenLocator {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
