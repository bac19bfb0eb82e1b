//! Labels, selectors, taints and affinity, in Kubernetes' own JSON form.

mod placement;
mod selector;
mod taints;

pub use placement::{Affinity, NodeAffinity, NodeSelector, NodeSelectorTerm, Placement};
pub use selector::{LabelSelector, Labels, Requirement, SelectorOperator};
pub use taints::{Taint, TaintEffect, Toleration, TolerationOperator};
