//! Fletch's plan nodes as bytes.
//!
//! ```text
//! version: u8 | node: protobuf | CRC-32C of both: u32, little-endian
//! ```

mod files;
#[cfg(feature = "gpu")]
mod gpu;
mod scan;

use std::sync::Arc;

use crc_fast::crc32_iscsi;
use datafusion::common::{not_impl_err, plan_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use prost::{Message, Oneof};

#[cfg(feature = "cluster")]
pub(crate) use gpu::restored;
#[cfg(feature = "cluster")]
pub(crate) use scan::reset_dynamic_filter;

const VERSION: u8 = 1;

/// Lets `datafusion-proto` carry scans of Fletch files, scans of the chunks in Parquet files, and
/// the GPU's operators to another process.
///
/// A scan keeps its files and their ranges, versions and [row selections](crate::RowSelection), and
/// its filters, projection, limit, order and options. Sinks do not travel, and neither does a scan
/// with an expression adapter of its own: encoding those is an error.
///
/// With DataFusion's `DeduplicatingProtoConverter`, a scan still gets the dynamic filters of the
/// joins and sorts that travel with it. Answers are the same with any converter.
///
/// A decoded plan uses the metadata cache and the `GpuRuntime` of the
/// context that decodes it. The bytes are for the same release of Fletch, and not for storage.
#[derive(Debug, Default, Clone)]
#[non_exhaustive]
pub struct FletchCodec;

impl FletchCodec {
    /// Creates the codec.
    pub fn new() -> Self {
        Self
    }
}

#[derive(Clone, PartialEq, Message)]
struct Envelope {
    #[cfg_attr(feature = "gpu", prost(oneof = "Node", tags = "1, 2, 3, 4"))]
    #[cfg_attr(not(feature = "gpu"), prost(oneof = "Node", tags = "1"))]
    node: Option<Node>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Node {
    #[prost(message, boxed, tag = "1")]
    Scan(Box<scan::Scan>),
    #[cfg(feature = "gpu")]
    #[prost(message, boxed, tag = "2")]
    Gpu(Box<gpu::Gpu>),
    #[cfg(feature = "gpu")]
    #[prost(message, tag = "3")]
    GpuPlan(gpu::GpuPlan),
    #[cfg(feature = "gpu")]
    #[prost(message, boxed, tag = "4")]
    GpuShare(Box<gpu::GpuShare>),
}

impl Node {
    fn encode_plan(
        plan: &dyn ExecutionPlan,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Self> {
        #[cfg(feature = "gpu")]
        if let Some(exec) = plan.downcast_ref::<crate::gpu::GpuExec>() {
            return Ok(Self::Gpu(Box::new(gpu::encode(exec, converter)?)));
        } else if let Some(exec) = plan.downcast_ref::<crate::gpu::GpuPlanExec>() {
            return Ok(Self::GpuPlan(gpu::GpuPlan { rest_on_cpu: exec.rest_on_cpu().to_vec() }));
        } else if let Some(exec) = plan.downcast_ref::<crate::gpu::GpuShareExec>() {
            return Ok(Self::GpuShare(Box::new(gpu::encode_share(exec, converter)?)));
        }
        match scan::parts(plan) {
            Some((config, source)) => {
                Ok(Self::Scan(Box::new(scan::encode(config, source, converter)?)))
            }
            None => not_impl_err!("{} is not a Fletch scan or a GpuExec", plan.name()),
        }
    }
}

impl PhysicalExtensionCodec for FletchCodec {
    fn try_encode(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        buf: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let node = Node::encode_plan(plan.as_ref(), converter)?;
        let start = buf.len();
        buf.push(VERSION);
        buf.extend(Envelope { node: Some(node) }.encode_to_vec());
        let checksum = crc32_iscsi(&buf[start..]);
        buf.extend(checksum.to_le_bytes());
        Ok(())
    }

    fn try_decode(
        &self,
        buf: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        ctx: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let sound =
            buf.split_last_chunk().filter(|(all, sum)| crc32_iscsi(all).to_le_bytes() == **sum);
        let message = match sound.and_then(|(all, _)| all.split_first()) {
            Some((&VERSION, message)) => message,
            Some((other, _)) => {
                return not_impl_err!("a Fletch plan of version {other}; this is {VERSION}");
            }
            None => return Err(damaged("its checksum does not match")),
        };
        let ctx = PhysicalPlanDecodeContext::new(ctx, self);
        match (Envelope::decode(message).map_err(damaged)?.node, inputs) {
            (Some(Node::Scan(node)), []) => scan::decode(*node, &ctx, converter),
            #[cfg(feature = "gpu")]
            (Some(Node::Gpu(node)), []) => gpu::decode(*node, &ctx, converter),
            #[cfg(feature = "gpu")]
            (Some(Node::GpuPlan(node)), [input]) => gpu::decode_plan(node, input, &ctx),
            #[cfg(feature = "gpu")]
            (Some(Node::GpuShare(node)), []) => gpu::decode_share(*node, &ctx, converter),
            (Some(_), _) => Err(damaged("a scan has an input, or another node lacks one")),
            (None, _) => Err(damaged("it has no node that this build knows")),
        }
    }
}

fn damaged(cause: impl std::fmt::Display) -> DataFusionError {
    plan_datafusion_err!("a Fletch plan is damaged: {cause}")
}
