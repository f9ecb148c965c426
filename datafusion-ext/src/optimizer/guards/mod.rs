//! Guards against faults in DataFusion 55 and Arrow 59. Check each when those are upgraded.
//!
//! | Module | Fault | Upstream issue |
//! | --- | --- | --- |
//! | [`pushdown`] | The dynamic filter of `min` and `max` drops rows that they need | DataFusion 24816 |
//! | | A pushed filter finds its columns by name | DataFusion 25244, 25296, 21246 |
//! | | Filters pass beneath a limit, outlive a round of a recursion, and tell `-0.0` from `0.0` | |
//! | [`sorts`] | A sort moves beneath a limit, and loses the rows of its offset | |
//! | [`bounds`] | Minimums and maximums are carried through casts that do not keep order | |
//! | [`pruning`] | Pruning trusts such casts too, and Parquet's bounds, which leave NaNs out | |
//! | [`dictionaries`] | Merging dictionaries repeats entries, until narrow keys overflow | |
//! | [`partition_filters`] | `key = value` lists only the folder that spells the value one way | |
//! | [`recursion`] | A recursive query is refused if its columns have metadata | |
//! | [`install`] | So is an aggregate above a union of such columns, by a check that can be skipped | |
//! | [`buffers`] | The buffers of string views multiply through nested joins | |
//! | [`yielding`] | A join with many matches never yields, so it cannot be cancelled | |

pub(crate) mod bounds;
pub(crate) mod buffers;
mod columns;
mod dictionaries;
mod partition_filters;
pub(crate) mod pruning;
pub(crate) mod pushdown;
mod recursion;
mod sorts;
pub(crate) mod watched;
pub(crate) mod yielding;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::optimizer::{AnalyzerRule, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use bounds::RevealBounds;
use buffers::CompactBuildSides;
use dictionaries::{NarrowInOrder, WidenKeys};
use partition_filters::ListAllPartitions;
use pruning::HideFromParquetPruning;
use pushdown::SoundPushdown;
use recursion::AlignRecursions;
use sorts::FenceLimits;

/// A session's rules, in the order in which they run.
pub(crate) struct Rules {
    pub(crate) analyzer: Vec<Arc<dyn AnalyzerRule + Send + Sync>>,
    pub(crate) logical: Vec<Arc<dyn OptimizerRule + Send + Sync>>,
    pub(crate) physical: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>,
}

/// Adds the guards, in place of any that an earlier call has added.
pub(crate) fn install(rules: &mut Rules, options: &mut ConfigOptions) {
    options.execution.skip_physical_aggregate_schema_check = true;

    // Before types are coerced, so that expressions are fitted to the wider keys.
    rules
        .analyzer
        .retain(|rule| ![WidenKeys.name(), AlignRecursions.name()].contains(&rule.name()));
    rules.analyzer.insert(0, Arc::new(WidenKeys));
    rules.analyzer.push(Arc::new(AlignRecursions));

    rules.logical.retain(|rule| rule.name() != ListAllPartitions.name());
    rules.logical.push(Arc::new(ListAllPartitions));

    let ours = [
        RevealBounds.name(),
        HideFromParquetPruning.name(),
        NarrowInOrder.name(),
        CompactBuildSides.name(),
    ];
    rules.physical.retain(|rule| !ours.contains(&rule.name()));
    for rule in &mut rules.physical {
        if let Some(sound) = SoundPushdown::in_place_of(rule.name()) {
            *rule = Arc::new(sound);
        } else if rule.name() == FenceLimits::AROUND {
            *rule = Arc::new(FenceLimits(Arc::clone(rule)));
        }
    }
    // Before any rule reads statistics, and after the last filter is pushed down.
    rules.physical.insert(0, Arc::new(RevealBounds));
    rules.physical.push(Arc::new(HideFromParquetPruning));
    rules.physical.push(Arc::new(NarrowInOrder));
    rules.physical.push(Arc::new(CompactBuildSides));
}
