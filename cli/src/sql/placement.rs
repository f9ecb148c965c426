//! Where queries run: on which machines, and on which of their devices.

use std::path::PathBuf;

use anyhow::Result;
use datafusion::prelude::SessionContext;
use fletch_datafusion::cluster::{self, Token, WorkerUrl};
use fletch_datafusion::gpu::{Device, Settings};
use tokio::runtime::Handle;

use super::errors::unwrap;

#[derive(clap::Args)]
pub(crate) struct Placement {
    /// Where scans, filters and aggregates run: cpu, gpu (whenever it can) or auto (whenever it
    /// should be faster) [default: cpu, or what the workers were started with]
    #[arg(long)]
    device: Option<Device>,
    /// Run queries on these workers, which `fletch worker` starts
    #[arg(long, value_name = "URL,URL", value_delimiter = ',', value_parser = parse_url)]
    workers: Vec<WorkerUrl>,
    /// A file that holds the workers' token [default: the variable FLETCH_TOKEN]
    #[arg(long, value_name = "PATH", requires = "workers")]
    token_file: Option<PathBuf>,
}

impl Placement {
    pub(crate) fn has_workers(&self) -> bool {
        !self.workers.is_empty()
    }

    pub(super) fn apply(&self, context: &SessionContext, runtime: &Handle) -> Result<()> {
        if self.has_workers() {
            let token = token(self.token_file.as_ref())?;
            runtime.block_on(cluster::connect(context, &self.workers, token)).map_err(unwrap)?;
        }
        let state = context.state_ref();
        let mut state = state.write();
        if let Some(settings) = state.config_mut().options_mut().extensions.get_mut::<Settings>() {
            settings.device = self.device.unwrap_or(settings.device);
        }
        Ok(())
    }
}

/// It is never an argument, which other users of the machine could see.
pub(crate) fn token(file: Option<&PathBuf>) -> Result<Option<Token>> {
    file.map_or_else(Token::from_env, |file| Token::from_file(file).map(Some)).map_err(unwrap)
}

fn parse_url(text: &str) -> Result<WorkerUrl> {
    text.parse().map_err(unwrap)
}
