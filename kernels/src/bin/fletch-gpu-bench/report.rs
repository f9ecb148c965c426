//! The results, as JSON and as a table.

use serde::Serialize;

#[derive(Debug, Serialize)]
pub(crate) struct Report {
    pub(crate) device: String,
    /// Bytes read and written.
    pub(crate) copy_gbps: f64,
    pub(crate) cases: Vec<Case>,
    pub(crate) lineitem: Option<Lineitem>,
    pub(crate) first_call_ms: Option<f64>,
    pub(crate) queries: Vec<Fused>,
}

/// A query that runs as one kernel. A wrong answer ends the run.
#[derive(Debug, Serialize)]
pub(crate) struct Fused {
    pub(crate) name: &'static str,
    pub(crate) rows: usize,
    /// Of the whole call, as the host sees it.
    pub(crate) ms: f64,
    pub(crate) giga_rows_per_s: f64,
    pub(crate) compile_ms: f64,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Case {
    pub(crate) suite: String,
    pub(crate) data: String,
    pub(crate) encoding: String,
    pub(crate) op: &'static str,
    pub(crate) compiler: String,
    /// Uncompressed, as are the speeds.
    pub(crate) bytes: usize,
    pub(crate) ratio: f64,
    /// Of the whole call, as the host sees it.
    pub(crate) gbps: f64,
    /// From the first kernel's start to the last one's end.
    pub(crate) kernel_gbps: f64,
    /// The bytes that the call must read and write, per second, over `copy_gbps`.
    pub(crate) roofline: f64,
    /// A wrong result ends the run, so this is always true.
    pub(crate) verified: bool,
    pub(crate) nvcomp_gbps: Option<f64>,
    pub(crate) nvcomp_ratio: Option<f64>,
    pub(crate) nvcomp_setting: Option<String>,
    /// For a gather: the same one from an uncompressed array.
    pub(crate) raw_gbps: Option<f64>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Lineitem {
    pub(crate) file_bytes: u64,
    pub(crate) arrow_bytes: usize,
    /// From the page cache to Arrow on the device.
    pub(crate) read_ms: f64,
    /// As many uncompressed bytes, from pinned memory.
    pub(crate) upload_ms: f64,
}

pub(crate) const HEADING: &str = "data                       encoding                        op       MiB   ratio    GB/s  kernels roofline  beside";

impl Case {
    pub(crate) fn row(&self) -> String {
        let Self { data, encoding, op, ratio, gbps, kernel_gbps, roofline, .. } = self;
        let beside = match (
            self.nvcomp_gbps.zip(self.nvcomp_ratio).zip(self.nvcomp_setting.as_ref()),
            self.raw_gbps,
        ) {
            (Some(((theirs, ratio), setting)), _) => {
                format!("{:.2}x {setting} ({theirs:.0} GB/s, ratio {ratio:.1})", gbps / theirs)
            }
            (_, Some(raw)) => format!("{:.2}x a raw array", gbps / raw),
            _ if matches!(&*self.suite, "compilers" | "families") => {
                format!("built by {}", self.compiler)
            }
            _ => String::new(),
        };
        let mib = (self.bytes + (1 << 19)) >> 20;
        format!(
            "{data:26} {encoding:31} {op:6} {mib:5} {ratio:7.2} {gbps:7.0} {kernel_gbps:8.0} {roofline:8.2}  {beside}"
        )
    }
}
