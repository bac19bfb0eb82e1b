//! Where each format usually has a field or a resource.

use super::TraceFormat;

/// The columns in which a format usually has a field or a resource, best first.
pub(super) fn default_column_names(format: TraceFormat, field: &str) -> &'static [&'static str] {
    match (format, field) {
        (TraceFormat::Sacct, "duration") => &["Elapsed", "ElapsedRaw"],
        (TraceFormat::Sacct, "queue") => &["Account", "Partition", "User"],
        (TraceFormat::Sacct, "id") => &["JobIDRaw", "JobID"],
        (TraceFormat::Sacct, "name") => &["JobID", "JobIDRaw"],
        (TraceFormat::Sacct, "priority") => &[],
        (TraceFormat::Sacct, "maxRunTime") => &["Timelimit", "TimelimitRaw"],
        (TraceFormat::Sacct, "cpu") => &["NCPUS", "AllocCPUS", "AllocTRES", "ReqCPUS", "ReqTRES"],
        (TraceFormat::Sacct, "memory") => &["AllocTRES", "ReqTRES"],
        (TraceFormat::Sacct, _) if is_gpu(field) => &["AllocTRES", "AllocGRES", "ReqTRES"],
        (TraceFormat::Swf, "duration") => &["run"],
        (TraceFormat::Swf, "wait") => &["wait"],
        (TraceFormat::Swf, "queue") => &["user"],
        (TraceFormat::Swf, "id" | "name") => &["job"],
        (TraceFormat::Swf, "cpu") => &["processors", "requestedProcessors"],
        (TraceFormat::Swf, "memory") => &["requestedMemory", "memory"],
        (TraceFormat::Swf, "maxRunTime") => &["requestedTime"],
        (_, "submit") => &["submit", "submitTime"],
        (_, "eligible") => &["eligible"],
        (_, "start") => &["start", "startTime"],
        (_, "end") => &["end", "endTime"],
        (_, "duration") => &["duration"],
        (_, "state") => &["state", "status"],
        (_, "queue") => &["queue"],
        (_, "user") => &["user"],
        (_, "partition") => &["partition"],
        (_, "qos") => &["qos"],
        (_, "id") => &["id", "jobId"],
        (_, "name") => &["name"],
        (_, "priority") => &["priority"],
        (_, "maxRunTime") => &["maxRunTime"],
        (_, "cpu") => &["cpus"],
        _ if is_gpu(field) => &["gpu", "gpus"],
        _ => &[],
    }
}

pub(super) fn is_gpu(resource: &str) -> bool {
    resource.ends_with("gpu")
}

/// Slurm's name for a resource in a TRES list.
pub(super) fn default_tres_key(resource: &str) -> &str {
    match resource {
        "memory" => "mem",
        name if is_gpu(name) => "gres/gpu",
        name => name,
    }
}
