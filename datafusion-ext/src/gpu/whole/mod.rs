//! Runs a whole part of a plan on the GPU: its scans, joins, aggregates and sorts.
//!
//! DataFusion's operators stay in the plan, beneath a [`GpuPlanExec`]. That translates them to the
//! steps of `fletch_kernels::relational` each time it runs, and runs them itself if the GPU cannot.

mod aggregate;
mod exec;
mod join;
mod node;
mod planner;
mod run;
mod share;
mod tables;

pub(super) use aggregate::as_first_phase;
pub use exec::GpuPlanExec;
pub(super) use planner::{Subqueries, WholePlan};
pub(super) use run::Slicing;
pub(crate) use share::GpuShareExec;
