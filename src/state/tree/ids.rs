//! Dense ids for the parts of quota trees. They hold only until the trees are next built.

macro_rules! dense_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl $name {
            /// The id of index 0.
            pub const FIRST: Self = Self(0);

            /// The id of the item at an index.
            pub fn new(index: usize) -> Self {
                Self(index as u32)
            }

            /// The index that the id stands for.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

dense_id!(
    /// One of the cluster's quota trees.
    TreeId
);
dense_id!(
    /// A ClusterQueue or a Cohort within its tree.
    QuotaNodeId
);
dense_id!(
    /// One flavor resource at one quota node of a tree.
    CellId
);
dense_id!(
    /// A flavor resource within a tree.
    FlavorResourceId
);

/// Where a quota node is among all the trees.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NodeLocation {
    /// The tree that holds the quota node.
    pub tree: TreeId,
    /// The quota node within that tree.
    pub node: QuotaNodeId,
}
