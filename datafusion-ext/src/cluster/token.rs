//! The secret that a cluster shares.

use std::path::Path;
use std::str::FromStr;
use std::{env, fmt, fs};

use datafusion::common::{config_datafusion_err, config_err};
use datafusion::error::{DataFusionError, Result};
use subtle::ConstantTimeEq;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderMap, HeaderValue};
use tonic::{Request, Status};

const VARIABLE: &str = "FLETCH_TOKEN";

/// The secret that a worker asks of every caller: visible ASCII, with any space around it dropped.
///
/// It travels as a bearer token, so only TLS hides it from the network. Nothing prints it.
#[derive(Clone)]
pub struct Token(HeaderValue);

impl Token {
    /// The token in the variable `FLETCH_TOKEN`, if that is set.
    pub fn from_env() -> Result<Option<Self>> {
        let token = env::var_os(VARIABLE).map(|text| text.to_string_lossy().parse());
        token.transpose().map_err(|error: DataFusionError| error.context(VARIABLE))
    }

    /// The token that a file holds.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let text = fs::read_to_string(&path).map_err(|error| config_datafusion_err!("{error}"));
        let token = text.and_then(|text| text.parse());
        token.map_err(|error| error.context(path.as_ref().display().to_string()))
    }

    /// What a caller has presented, be it right or wrong.
    pub(super) fn presented(headers: &HeaderMap) -> Option<Self> {
        headers.get(AUTHORIZATION).cloned().map(Self::hidden)
    }

    pub(super) fn present(&self, headers: &mut HeaderMap) {
        headers.insert(AUTHORIZATION, self.0.clone());
    }

    pub(super) fn admit(&self, request: &Request<()>) -> Result<(), Status> {
        match request.metadata().get(AUTHORIZATION.as_str()) {
            Some(given) if given.as_bytes().ct_eq(self.0.as_bytes()).into() => Ok(()),
            Some(_) => Err(Status::unauthenticated("the token is wrong")),
            None => Err(Status::unauthenticated(format!("it needs a token; set {VARIABLE}"))),
        }
    }

    fn hidden(mut header: HeaderValue) -> Self {
        header.set_sensitive(true);
        Self(header)
    }
}

impl FromStr for Token {
    type Err = DataFusionError;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        if text.is_empty() {
            return config_err!("the token is empty");
        }
        match HeaderValue::from_str(&format!("Bearer {text}")) {
            Ok(header) if text.is_ascii() => Ok(Self::hidden(header)),
            _ => config_err!("a token must be one line of ASCII"),
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
