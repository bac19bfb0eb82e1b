//! Whose workloads the person who asks a question may see.
//!
//! A token with namespaces sees the workloads of those whole. Of the others it sees only queues, shares and totals. A query
//! leaves out what is only about other workloads, and `conceal` takes their names out of what remains.

mod conceal;

use std::{collections::BTreeSet, sync::Arc};

pub(super) use conceal::Concealer;

use super::error::{Result, ReviewError};
use crate::{
    api::DecisionView,
    model::{Event, NamespaceName, TokenGrant, TokenName, WorkloadKey},
};

/// Which workloads may be seen. By default, all may.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Visibility(Option<Arc<Confinement>>);

#[derive(Debug, PartialEq, Eq)]
struct Confinement {
    token: TokenName,
    namespaces: BTreeSet<NamespaceName>,
}

impl Visibility {
    /// What the holder of a token may see.
    pub fn of(grant: &TokenGrant) -> Self {
        let confinement = |namespaces| Arc::new(Confinement { token: grant.name.clone(), namespaces });
        Self(grant.bounds.as_ref().map(|bounds| confinement(bounds.namespaces.clone())))
    }

    /// The namespaces whose workloads may be seen, or `None` for all.
    pub fn namespaces(&self) -> Option<&BTreeSet<NamespaceName>> {
        self.0.as_ref().map(|confinement| &confinement.namespaces)
    }

    /// Whether a workload may be seen. One whose name is concealed may not.
    pub fn sees(&self, key: &WorkloadKey) -> bool {
        self.namespaces().is_none_or(|namespaces| !key.is_concealed() && namespaces.contains(key.namespace()))
    }

    /// Whether an event is about a workload that may be seen, or about the cluster. Tokens are named after people.
    pub fn sees_event(&self, event: &Event) -> bool {
        match event {
            Event::WorkloadPreempted(preempted) => {
                self.sees(&preempted.workload) || preempted.preemptor().is_some_and(|by| self.sees(by))
            }
            Event::TokenCreated { .. } | Event::TokenRevoked { .. } => self.0.is_none(),
            _ => event.workload().is_none_or(|key| self.sees(key)),
        }
    }

    /// Whether a decision admits or preempts a workload that may be seen.
    pub fn sees_decision(&self, decision: &DecisionView) -> bool {
        self.sees(&decision.workload) || decision.victims.iter().any(|victim| self.sees(&victim.preempted.workload))
    }

    /// Refuses a question about another namespace, in the same words whether or not it has such a workload.
    pub fn check_namespace(&self, namespace: &str) -> Result<()> {
        self.check(self.namespaces().is_none_or(|namespaces| namespaces.contains(namespace)), "")
    }

    /// Refuses what cannot be answered without the workloads of every namespace.
    pub fn check_unconfined(&self) -> Result<()> {
        self.check(false, ", and this needs a token without namespaces")
    }

    pub(super) fn check(&self, is_allowed: bool, addition: &str) -> Result<()> {
        let Some(Confinement { token, namespaces }) = self.0.as_deref().filter(|_| !is_allowed) else { return Ok(()) };
        let names = Vec::from_iter(namespaces.iter().map(NamespaceName::as_str)).join(", ");
        Err(ReviewError::Forbidden(format!("the token {token} sees workloads only in {names}{addition}")))
    }
}
