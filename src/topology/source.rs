//! The text of a settings file, kept so that errors can name their line.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};

use super::error::TopologyError;

#[derive(Clone, Debug, Default)]
pub(crate) struct Source {
    path: Option<PathBuf>,
    text: String,
}

impl Source {
    pub(crate) fn read(path: &Path) -> Result<Self, TopologyError> {
        let fail = |problem: String| TopologyError::new(Some(path), None, problem);
        let bytes = std::fs::read(path).map_err(|error| {
            fail(format!("cannot read the file: {error}; check its path and permissions"))
        })?;
        let text = String::from_utf8(bytes)
            .map_err(|_| fail("the file is not UTF-8 text; save it as UTF-8".to_owned()))?;
        Ok(Self { path: Some(path.to_owned()), ..Self::from_text(&text) })
    }

    pub(crate) fn from_text(text: &str) -> Self {
        Self { path: None, text: text.trim_start_matches('\u{feff}').to_owned() }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn parse_toml<T: DeserializeOwned>(&self) -> Result<T, TopologyError> {
        toml::from_str(&self.text).map_err(|error| {
            let message = error.message().replace("unknown field", "unknown key");
            match error.span() {
                Some(span) => self.error_at(span, message),
                None => self.error(message),
            }
        })
    }

    pub(crate) fn error(&self, message: impl ToString) -> TopologyError {
        TopologyError::new(self.path.as_deref(), None, message)
    }

    pub(crate) fn error_at(&self, span: Range<usize>, message: impl ToString) -> TopologyError {
        let line = self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1;
        TopologyError::new(self.path.as_deref(), Some(line), message)
    }
}

/// A setting that may be written as a string or as a bare number.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a value in quotes, such as \"0-3\", \"5ms\" or \"4MiB\"")]
pub(super) enum Scalar {
    Text(String),
    Number(u64),
}

impl Scalar {
    pub(super) fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Number(number) => number.to_string(),
        }
    }
}

/// A duration with its unit, such as `"200us"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Time(pub(crate) Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// Keeps every sum and multiple of a setting far from overflow.
        const MAX: Duration = Duration::from_secs(365 * 24 * 3600);
        let text = Scalar::deserialize(deserializer)?.into_text();
        let time = humantime::parse_duration(text.trim()).ok().filter(|&time| time <= MAX);
        time.map(Self).ok_or_else(|| {
            de::Error::custom(format!(
                "`{text}` is not a duration of up to a year; write one with its unit, such as \"200us\" or \"5ms\""
            ))
        })
    }
}

/// A number of bytes, such as `"4MiB"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Size(pub(crate) u64);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Scalar::deserialize(deserializer)?.into_text();
        text.trim().parse::<bytesize::ByteSize>().map(|size| Self(size.as_u64())).map_err(|_| {
            de::Error::custom(format!("`{text}` is not a size; write one such as \"4MiB\""))
        })
    }
}
