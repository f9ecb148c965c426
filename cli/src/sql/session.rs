//! Runs statements, for a caller that is not async.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use arrow::datatypes::SchemaRef;
use datafusion::common::TableReference;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::{DFParser, Statement};
use futures::{StreamExt, TryStreamExt};
use tokio::runtime::Handle;

use super::errors::{in_parquet, unwrap, wrap};
use super::location::Location;
use super::placement::Placement;
use super::plans::{only_copies_rows, parquet_paths, select_all};
use super::stores::{Staged, environment};
use super::table::FileTable;
use super::{depth, nan_guard, partition_guard, sink_guard, stream_format};
use crate::columns;
use crate::csv::CsvOptions;
use crate::embed::BatchStream;
use crate::failure::{catch_panic, from_panic};
use crate::files::{Batches, Format, TableFile};

pub(crate) struct Session {
    runtime: Handle,
    context: SessionContext,
}

impl Session {
    pub(crate) fn new(runtime: Handle, csv: &CsvOptions, placement: &Placement) -> Result<Self> {
        let mut state = SessionStateBuilder::new()
            .with_config(SessionConfig::new().with_information_schema(true))
            .with_runtime_env(environment()?)
            .with_default_features()
            .with_physical_optimizer_rules(nan_guard::around(&PhysicalOptimizer::new().rules))
            .build();
        stream_format::register(&mut state, csv)?;
        let context = SessionContext::new_with_state(state);
        fletch_datafusion::register(&context)?;
        placement.apply(&context, &runtime)?;
        Ok(Self { runtime, context })
    }

    pub(crate) fn parse(&self, text: &str) -> Result<VecDeque<Statement>> {
        depth::check(text)?;
        DFParser::parse_sql(text).map_err(unwrap)
    }

    /// `name` is taken as it is: it is neither split at dots nor put in lower case.
    pub(crate) fn add_table(&self, name: &str, path: &str) -> Result<()> {
        let open = || Ok(self.runtime.block_on(FileTable::open(&self.context.state(), path)));
        let table = catch_panic(open).with_context(|| path.to_owned())??;
        self.context.register_table(TableReference::bare(name), Arc::new(table))?;
        Ok(())
    }

    /// The statement runs as its batches are read.
    pub(crate) fn execute(&self, statement: Statement) -> Result<(SchemaRef, Batches)> {
        let (schema, mut stream) = self.runtime.block_on(self.start(statement)?)?;
        let runtime = self.runtime.clone();
        Ok((schema, Box::new(std::iter::from_fn(move || runtime.block_on(stream.next())))))
    }

    /// The same in steps, for a caller that has more to do than to wait.
    pub(crate) fn start(
        &self,
        statement: Statement,
    ) -> Result<impl Future<Output = Result<(SchemaRef, BatchStream)>>> {
        let plan = self.plan(statement)?;
        let (context, keys) = (&self.context, partition_guard::keys(&plan));
        let paths = parquet_paths(&plan)?;
        let start = async move {
            let (mut state, plan) = context.execute_logical_plan(plan).await?.into_parts();
            if only_copies_rows(&plan)? {
                state.config_mut().options_mut().execution.target_partitions = 1;
            }
            let plan = state.create_physical_plan(&plan).await?;
            let guard = |plan, key| partition_guard::guard(context, plan, key);
            let plan = sink_guard::guard(keys.into_iter().try_fold(plan, guard)?)?;
            execute_stream(plan, context.task_ctx())
        };
        Ok(async {
            let stream = start.await.map_err(|error| in_parquet(error, &paths))?;
            let schema = stream.schema();
            let stream = AssertUnwindSafe(stream).catch_unwind();
            let stream =
                stream.map(|batch| batch.unwrap_or_else(|panic| Err(wrap(from_panic(panic)))));
            Ok((schema, stream.map_err(move |e| in_parquet(e, &paths)).boxed()))
        })
    }

    pub(crate) fn context(&self) -> &SessionContext {
        &self.context
    }

    /// A local file to write in place of `file`, which may be a URL.
    pub(crate) fn stage(&self, file: &TableFile) -> Result<Staged> {
        if !file.name.contains("://") {
            return Ok(Staged::local(file.clone()));
        }
        let stage = || {
            let Location { store, path, .. } = Location::parse(&file.name)?;
            Staged::new(&self.context.runtime_env(), &store, path, file.format)
        };
        stage().with_context(|| file.to_string())
    }

    pub(crate) fn publish(&self, staged: Staged) -> Result<()> {
        self.runtime.block_on(staged.publish())
    }

    /// For this statement alone, a path is a table, and so is a table's name in another case.
    fn plan(&self, mut statement: Statement) -> Result<LogicalPlan> {
        if let Statement::CopyTo(copy) = &mut statement {
            select_all(&mut copy.source)?;
        }
        let state = self.context.state();
        let (known, mut lent) = (self.table_names(), Vec::new());
        for reference in state.resolve_table_references(&statement).map_err(unwrap)? {
            let TableReference::Bare { table: name } = &reference else { continue };
            match columns::position(name, &known).map(|index| known[index].as_str()) {
                Some(known) if known == &**name => continue,
                Some(known) => {
                    let table = self.context.table_provider(TableReference::bare(known));
                    self.context
                        .register_table(reference.clone(), self.runtime.block_on(table)?)?;
                }
                None if name.contains(['/', '*']) || Format::of(&**name).is_some() => {
                    self.add_table(name, name)?
                }
                None => continue,
            }
            lent.push(reference);
        }
        let plan = self.runtime.block_on(state.statement_to_plan(statement));
        for reference in lent {
            self.context.deregister_table(reference)?;
        }
        plan.map_err(|error| with_table_names(error, &known))
    }

    fn table_names(&self) -> Vec<String> {
        let config = self.context.copied_config();
        let defaults = &config.options().catalog;
        let catalog = self.context.catalog(&defaults.default_catalog);
        let schema = catalog.and_then(|catalog| catalog.schema(&defaults.default_schema));
        let mut names = schema.map(|schema| schema.table_names()).unwrap_or_default();
        names.sort();
        names
    }
}

fn with_table_names(error: DataFusionError, known: &[String]) -> anyhow::Error {
    let error = unwrap(error);
    let text = error.to_string();
    if !(text.starts_with("table '") && text.ends_with("' not found")) {
        return error;
    }
    let how = "Name one with --table NAME=PATH, or quote a path, as in FROM 'trips.fletch' or \
               FROM 'lake/'";
    match known {
        [] => anyhow!("{text}. {how}"),
        _ => anyhow!("{text}; the tables are {}. {how}", columns::list(known)),
    }
}
