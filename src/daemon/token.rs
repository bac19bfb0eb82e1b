//! Bearer tokens, and how a client finds the token of a daemon on the same machine.

use std::{
    fmt, fs,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::Invalid;

/// The environment variable from which the daemon and its clients take a token.
pub const TOKEN_VARIABLE: &str = "FAIRLOG_TOKEN";
const TOKEN_FILE: &str = "token";

/// A secret bearer token. It has no `Display`, and its `Debug` shows nothing, so that it cannot slip into a log.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Token(String);

impl TryFrom<String> for Token {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        Self::new(&text)
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token")
    }
}

impl Token {
    /// Checks that `text`, without the whitespace around it, can be sent in an HTTP header.
    pub fn new(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Invalid("a token must be visible ASCII characters without spaces, and not empty".into()));
        }
        Ok(Self(text.into()))
    }

    /// The token in [`TOKEN_VARIABLE`], unless that is unset or empty.
    pub fn from_environment() -> Result<Option<Self>, Invalid> {
        let Some(text) = std::env::var_os(TOKEN_VARIABLE).filter(|text| !text.is_empty()) else { return Ok(None) };
        match Self::new(&text.to_string_lossy()) {
            Ok(token) => Ok(Some(token)),
            Err(invalid) => Err(Invalid(format!("{TOKEN_VARIABLE}: {invalid}"))),
        }
    }

    /// Reads a token from a file.
    pub fn read(path: &Path) -> io::Result<Self> {
        Self::new(&fs::read_to_string(path)?).map_err(io::Error::other)
    }

    /// The token of a store's folder. If there is none, one is made, in a file that only its owner can read.
    pub fn of_folder(dir: &Path) -> io::Result<Self> {
        let path = file(dir);
        match Self::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let token = Self::random();
                write_private(&path, format!("{}\n", token.0).as_bytes())?;
                Ok(token)
            }
            result => result,
        }
    }

    /// A new token of 64 hexadecimal digits.
    pub fn random() -> Self {
        Self(format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()))
    }

    /// The hash by which a token is stored and compared. Tokens are long and random, so a fast hash will do.
    pub fn hash(&self) -> blake3::Hash {
        blake3::hash(self.0.as_bytes())
    }

    /// The secret itself.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

/// The path of the token file in a store's folder.
pub fn file(dir: &Path) -> PathBuf {
    dir.join(TOKEN_FILE)
}

/// Replaces a file atomically with one that only its owner can read, as temporary files are.
pub fn write_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut temporary = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    temporary.write_all(contents)?;
    temporary.as_file().sync_all()?;
    temporary.persist(path).map(drop).map_err(|failure| failure.error)
}

/// A file in the user's state folder that holds the path of the token of the daemon on a local port.
///
/// The daemon keeps the file locked. An unlocked one is stale, and the port may now be somebody else's.
pub struct TokenLocator {
    path: PathBuf,
    _lock: fs::File,
}

impl TokenLocator {
    fn path(port: u16) -> Option<PathBuf> {
        Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("fairlog").join(format!("port-{port}")))
    }

    /// Writes and locks the locator for `port`. Dropping the result removes the file.
    pub fn publish(port: u16, token_file: &Path) -> io::Result<Self> {
        let path = Self::path(port).ok_or_else(|| io::Error::other("there is no home folder"))?;
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(&path))?;
        write_private(&path, std::path::absolute(token_file)?.as_os_str().as_encoded_bytes())?;
        let lock = fs::File::open(&path)?;
        lock.lock()?;
        Ok(Self { path, _lock: lock })
    }

    /// The token of the daemon that this user is running on `port`, if there is one.
    pub fn find_token(port: u16) -> Option<Token> {
        let locator = fs::File::open(Self::path(port)?).ok()?;
        let is_stale = locator.try_lock_shared().is_ok();
        if is_stale {
            return None;
        }
        let token_file = io::read_to_string(locator).ok()?;
        Token::read(Path::new(&token_file)).ok()
    }
}

impl Drop for TokenLocator {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
