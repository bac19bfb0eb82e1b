//! Reads the arguments of `--policy`, each of which is a built-in policy's name or a path to manifests.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{files, flags::policy_name};
use crate::{
    api::{WhatIfChanges, WhatIfPolicy},
    model::Object,
    simulate::BuiltInPolicy,
};

/// The built-in policy that an argument names, or `None` if it is a path. A file called `slurm` is written `./slurm`.
pub fn built_in(argument: &Path) -> Result<Option<BuiltInPolicy>> {
    let text = argument.to_string_lossy();
    match text.parse() {
        Ok(policy) => Ok(Some(policy)),
        Err(_) if text == "-" || argument.exists() => Ok(None),
        Err(_) => {
            let names = BuiltInPolicy::ALL.map(BuiltInPolicy::name).join(", ");
            bail!("--policy {text}: there is no such file, and the built-in policies are {names}")
        }
    }
}

/// A sentence about each built-in policy among the arguments.
pub fn policy_summaries(arguments: &[PathBuf]) -> impl Iterator<Item = String> {
    arguments.iter().filter_map(|argument| Some(built_in(argument).ok()??.summary()))
}

/// The policies of a what-if, one for each argument.
pub fn of_what_if(arguments: &[PathBuf]) -> Result<Vec<WhatIfPolicy>> {
    let read = |argument: &PathBuf| {
        let changes = match built_in(argument)? {
            Some(policy) => WhatIfChanges { built_in: Some(policy.name().into()), ..WhatIfChanges::default() },
            None => read_changes(std::slice::from_ref(argument))?,
        };
        Ok(WhatIfPolicy { name: policy_name(argument, arguments), changes })
    };
    arguments.iter().map(read).collect()
}

/// The manifests of some files. A Configuration keeps only the settings that the files name.
pub fn read_changes(paths: &[PathBuf]) -> Result<WhatIfChanges> {
    let (objects, configurations) = files::what_if_manifests(paths)?.into_changes();
    let configuration = configurations.last().map(|patch| patch.manifest().clone());
    let changes = objects.iter().map(Object::manifest).chain(configuration).collect();
    Ok(WhatIfChanges { changes, ..WhatIfChanges::default() })
}
