//! Spreads a session's queries over worker processes, through `datafusion-distributed`.
//!
//! Each host runs a [`Worker`]. The session that [`connect`]s to them, the *coordinator*, plans each
//! query, and workers scan their shares of its files and exchange rows among themselves.
//!
//! ```no_run
//! use datafusion::prelude::SessionContext;
//! use fletch_datafusion::cluster::{self, Token};
//!
//! # async fn example() -> datafusion::error::Result<()> {
//! let ctx = SessionContext::new();
//! let workers = ["http://10.0.0.1:7470".parse()?, "http://10.0.0.2:7470".parse()?];
//! cluster::connect(&ctx, &workers, Token::from_env()?).await?;
//! ctx.sql("CREATE EXTERNAL TABLE trips STORED AS FLETCH LOCATION '/shared/trips/'").await?;
//! ctx.sql("SELECT city, avg(fare) FROM trips GROUP BY city").await?.show().await?;
//! # Ok(())
//! # }
//! ```

mod address;
mod channel;
mod client;
mod coordinator;
mod cost;
mod failures;
mod greeting;
mod network;
mod options;
mod planner;
mod shares;
mod sieves;
mod tasks;
mod token;
mod travel;
mod windows;
mod worker;

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;

pub use address::WorkerUrl;
pub use coordinator::connect;
pub use token::Token;
pub use worker::Worker;

type Plan = Arc<dyn ExecutionPlan>;
