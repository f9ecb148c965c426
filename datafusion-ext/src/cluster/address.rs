//! Where a worker is.

use std::fmt;
use std::str::FromStr;

use datafusion::common::{config_datafusion_err, config_err};
use datafusion::error::{DataFusionError, Result};
use url::{Position, Url};

/// The URL of a worker: `http://host:port`, or `https://host:port` for one behind TLS. `host:port`
/// means the former.
///
/// Workers also reach each other by these URLs.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct WorkerUrl(pub(super) Url);

impl FromStr for WorkerUrl {
    type Err = DataFusionError;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let scheme = if text.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{text}"))
            .map_err(|error| config_datafusion_err!("a worker's URL is not valid: {error}"))?;
        let is_bare = url.username().is_empty()
            && url.password().is_none()
            && &url[Position::BeforePath..] == "/";
        match url.scheme() {
            "http" | "https" if is_bare => Ok(Self(url)),
            _ => {
                config_err!("a worker's URL is http://HOST:PORT or https://HOST:PORT, and no more")
            }
        }
    }
}

impl fmt::Display for WorkerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0[..Position::BeforePath])
    }
}
