//! A GPU operator travels as the plan that does the same work on the CPU.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::plan_datafusion_err;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion_proto::physical_plan::{PhysicalPlanDecodeContext, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf::PhysicalPlanNode;
use prost::Message;

use super::{FletchCodec, damaged};
use crate::aggregate::FuseAggregates;
use crate::gpu::{GpuExec, GpuPlanExec, GpuRuntime, GpuShareExec};
use crate::optimizer::guards::buffers::CompactBuildSides;
use crate::with_yielding_joins;

#[derive(Clone, PartialEq, Message)]
pub(super) struct Gpu {
    #[prost(message, required, tag = "1")]
    work: PhysicalPlanNode,
    #[prost(uint32, tag = "2")]
    partitions: u32,
    #[prost(string, repeated, tag = "3")]
    rest_on_cpu: Vec<String>,
}

pub(super) fn encode(
    exec: &GpuExec,
    converter: &dyn PhysicalProtoConverterExtension,
) -> Result<Gpu> {
    Ok(Gpu {
        work: converter.execution_plan_to_proto(&exec.work()?, &FletchCodec)?,
        partitions: (exec as &dyn ExecutionPlan).output_partitioning().partition_count() as u32,
        rest_on_cpu: exec.rest_on_cpu().to_vec(),
    })
}

pub(super) fn decode(
    gpu: Gpu,
    ctx: &PhysicalPlanDecodeContext,
    converter: &dyn PhysicalProtoConverterExtension,
) -> Result<Arc<dyn ExecutionPlan>> {
    if gpu.partitions == 0 {
        return Err(damaged("a GpuExec has no partitions"));
    }
    let runtime = runtime(ctx)?;
    let work = converter.proto_to_execution_plan(&gpu.work, ctx)?;
    let exec = GpuExec::from_work(&work, gpu.partitions as usize, runtime, gpu.rest_on_cpu)?;
    Ok(Arc::new(exec.ok_or_else(|| damaged("a GpuExec has no scan"))?))
}

/// Its operators travel as its input.
#[derive(Clone, PartialEq, Message)]
pub(super) struct GpuPlan {
    #[prost(string, repeated, tag = "1")]
    pub(super) rest_on_cpu: Vec<String>,
}

pub(super) fn decode_plan(
    plan: GpuPlan,
    input: &Arc<dyn ExecutionPlan>,
    ctx: &PhysicalPlanDecodeContext,
) -> Result<Arc<dyn ExecutionPlan>> {
    Ok(Arc::new(GpuPlanExec::new(Arc::clone(input), runtime(ctx)?, plan.rest_on_cpu)))
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct GpuShare {
    #[prost(message, required, tag = "1")]
    work: PhysicalPlanNode,
    #[prost(uint32, tag = "2")]
    table: u32,
    #[prost(string, repeated, tag = "3")]
    rest_on_cpu: Vec<String>,
}

pub(super) fn encode_share(
    exec: &GpuShareExec,
    converter: &dyn PhysicalProtoConverterExtension,
) -> Result<GpuShare> {
    Ok(GpuShare {
        work: converter.execution_plan_to_proto(exec.whole.input(), &FletchCodec)?,
        table: exec.table as u32,
        rest_on_cpu: exec.whole.rest_on_cpu().to_vec(),
    })
}

pub(super) fn decode_share(
    share: GpuShare,
    ctx: &PhysicalPlanDecodeContext,
    converter: &dyn PhysicalProtoConverterExtension,
) -> Result<Arc<dyn ExecutionPlan>> {
    let work = converter.proto_to_execution_plan(&share.work, ctx)?;
    // A worker does this to the operators of its stage, but it cannot see these.
    let work = restored(work, ctx.task_ctx().session_config().options())?;
    let whole = GpuPlanExec::new(work, runtime(ctx)?, share.rest_on_cpu);
    Ok(Arc::new(GpuShareExec::try_new(whole, share.table as usize)?))
}

/// A decoded plan, with the operators and guards that do not travel.
pub(crate) fn restored(
    plan: Arc<dyn ExecutionPlan>,
    options: &ConfigOptions,
) -> Result<Arc<dyn ExecutionPlan>> {
    let plan = CompactBuildSides.optimize(plan, options)?;
    with_yielding_joins(FuseAggregates.optimize(plan, options)?)
}

fn runtime(ctx: &PhysicalPlanDecodeContext) -> Result<Arc<GpuRuntime>> {
    let runtime = ctx.task_ctx().session_config().get_extension();
    runtime.ok_or_else(|| {
        plan_datafusion_err!("a GpuExec needs a session in which Fletch is registered")
    })
}
