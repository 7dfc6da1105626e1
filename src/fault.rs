//! Why a file could not be read. A sound file is never called damaged.

use std::fmt;
use std::io::{self, ErrorKind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub cause: Cause,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Damage,
    Limit,
    Unsupported,
    /// Of the machine that cudagate runs on, such as a full disk or a missing permission.
    Machine,
}

pub(crate) fn past_limit(message: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::FileTooLarge, message.to_string())
}

#[cfg(feature = "cli")]
pub(crate) fn unsupported(message: &str) -> io::Error {
    io::Error::new(ErrorKind::Unsupported, message)
}

impl Fault {
    pub fn new(cause: Cause, reason: impl Into<String>) -> Self {
        Self { cause, reason: reason.into() }
    }

    #[cfg(feature = "cli")]
    pub fn damage(reason: impl Into<String>) -> Self {
        Self::new(Cause::Damage, reason)
    }

    /// An error that gives the same fault again.
    #[cfg(feature = "cli")]
    pub fn to_error(&self) -> io::Error {
        let kind = match self.cause {
            Cause::Damage => ErrorKind::InvalidData,
            Cause::Limit => ErrorKind::FileTooLarge,
            Cause::Unsupported => ErrorKind::Unsupported,
            Cause::Machine => ErrorKind::StorageFull,
        };
        io::Error::new(kind, self.reason.clone())
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        let cause = match error.kind() {
            _ if error.raw_os_error().is_some() => Cause::Machine,
            ErrorKind::StorageFull | ErrorKind::OutOfMemory => Cause::Machine,
            ErrorKind::FileTooLarge => Cause::Limit,
            ErrorKind::Unsupported => Cause::Unsupported,
            _ => Cause::Damage,
        };
        Self::new(cause, error.to_string())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}
