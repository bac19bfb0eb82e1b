//! The settings in Kueue's ConfigMap that only Kueue's own scheduler honours.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    kube::observation::CONFIGURATION_KEY,
    model::{
        ResourceName,
        parse::{Field, ProblemReport, documents},
    },
};

/// What Kueue's Configuration asks for that fairlog cannot do.
#[derive(Default)]
pub(super) struct UnsupportedSettings {
    /// The resources that Kueue turns into others before it counts them.
    pub transformed: BTreeSet<ResourceName>,
    /// Whether an admission is to wait until the pods of all earlier ones are ready.
    pub blocks_admission: bool,
}

impl UnsupportedSettings {
    /// Reads Kueue's ConfigMap.
    pub fn read(config_map: &Value) -> Self {
        let report = ProblemReport::default();
        let text = config_map["data"][CONFIGURATION_KEY].as_str().unwrap_or_default();
        let mut settings = Self::default();
        for node in &documents(text).unwrap_or_default() {
            let root = Field::root(node, &report);
            settings.blocks_admission |= root.peek(&["waitForPodsReady", "blockAdmission"]) == Some("true");
            let transformations = root.below(&["resources", "transformations"]).map(|list| list.items(0, usize::MAX));
            let inputs =
                transformations.iter().flatten().filter_map(|item| item.peek(&["input"])?.parse::<ResourceName>().ok());
            settings.transformed.extend(inputs);
        }
        settings
    }
}
