//! One quota tree, as the manifests define it, and the arithmetic of its quota and its shares.
//!
//! A *quota node* is a ClusterQueue or a Cohort. A *cell* is one flavor resource at one quota node. Each cell knows the
//! cell of the same flavor resource at the parent, so the arithmetic of section Q follows dense ids and never looks up
//! a name.

mod build;
mod ids;
mod quota_tree;
mod renumbering;
mod resources;
mod share;
mod usage;

pub use build::MAX_TREE_DEPTH;
pub(super) use build::{FlavorResourcesInUse, build_trees};
pub use ids::{CellId, FlavorResourceId, NodeLocation, QuotaNodeId, TreeId};
pub use quota_tree::{Cell, Inactive, QueueNode, QuotaNode, QuotaTree};
pub(super) use renumbering::Renumbering;
pub use resources::{CellAmount, ResourceVector, UsageSum};
pub use share::{Borrowing, ResourceTerm, Share, ShareFormula, ShareParts};
pub use usage::TreeUsage;
