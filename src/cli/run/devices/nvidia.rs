//! Asks `nvidia-smi` which GPUs this machine has, and which of them are in use.

use std::{
    collections::HashSet,
    io,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// One GPU.
pub struct Gpu {
    /// Its number in the order of the PCI bus.
    pub index: String,
    /// Its name in all the world, such as `GPU-8932f937-...`.
    pub uuid: String,
}

/// The machine's GPUs, or `None` if it has no `nvidia-smi`.
pub fn gpus() -> Result<Option<Vec<Gpu>>> {
    let rows = match query("--query-gpu=index,uuid") {
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::NotFound) => {
            return Ok(None);
        }
        rows => rows?,
    };
    let gpu = |row: &str| {
        row.split_once(',').map(|(index, uuid)| Gpu { index: index.trim().into(), uuid: uuid.trim().into() })
    };
    Ok(Some(rows.lines().filter_map(gpu).collect()))
}

/// The uuids of the GPUs on which any process computes.
pub fn busy_gpus() -> Result<HashSet<String>> {
    Ok(query("--query-compute-apps=gpu_uuid")?.lines().map(|uuid| uuid.trim().into()).collect())
}

fn query(flag: &str) -> Result<String> {
    let mut command = Command::new("nvidia-smi");
    let output = command.args([flag, "--format=csv,noheader"]).stdin(Stdio::null()).output().context("nvidia-smi")?;
    let [text, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    // It prints most of its errors on standard output.
    let cause = text.lines().chain(errors.lines()).find(|line| !line.trim().is_empty()).unwrap_or_default();
    ensure!(output.status.success(), "nvidia-smi fails: {:.300}", cause.replace(char::is_control, " "));
    Ok(text.into())
}
