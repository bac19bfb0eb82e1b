//! The rows of a usage report: which row something belongs to, and posting to that row and to the total.

use std::collections::BTreeMap;

use super::row::{Account, RowQuota, RowTotals};
use crate::{
    api::UsageRow,
    model::{Admission, FlavorResource, QueueName, Submission, Time},
    review::usage::dimension::Dimension,
    state::{QuotaNodeRef, State, WideAmount},
};

/// A row's value in each dimension, with that of the flavor left empty.
type RowKey = Vec<String>;

/// Names one row.
#[derive(Clone, Copy)]
pub(super) struct RowId(usize);

impl RowId {
    /// The row of the whole cluster.
    pub const TOTAL: Self = Self(0);
}

/// All rows of a report.
pub(super) struct Rows {
    dimensions: Vec<Dimension>,
    /// By [`RowId`].
    totals: Vec<RowTotals>,
    ids: BTreeMap<RowKey, RowId>,
}

impl Rows {
    /// Only the total, with nothing in it.
    pub fn new(dimensions: Vec<Dimension>) -> Self {
        Self { dimensions, totals: vec![RowTotals::default()], ids: BTreeMap::new() }
    }

    /// What the rows are told apart by.
    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    /// Whether the rows have quota of their own.
    pub fn quota(&self) -> RowQuota {
        let has_quota = |dimension| matches!(dimension, &Dimension::Queue | &Dimension::Cohort | &Dimension::Flavor);
        if self.dimensions.iter().all(has_quota) { RowQuota::Known } else { RowQuota::Unknown }
    }

    /// The row of a workload. `holding` is the queue whose quota it holds, if it holds any.
    pub fn of_workload(&mut self, state: &State, submission: &Submission, holding: Option<&QueueName>) -> RowId {
        let queue = holding.or_else(|| Some(&state.objects().local_queue(&submission.local_queue())?.cluster_queue));
        self.row(queue.and_then(|name| state.queue(name)), queue, Some(submission))
    }

    fn row(
        &mut self,
        node: Option<QuotaNodeRef<'_>>,
        queue: Option<&QueueName>,
        submission: Option<&Submission>,
    ) -> RowId {
        let value = |dimension: &Dimension| match dimension {
            Dimension::Queue => queue.map(ToString::to_string),
            Dimension::Cohort => Some(node?.path().find(|node| !node.is_queue())?.key().name().into()),
            Dimension::Namespace => Some(submission?.key.namespace().into()),
            Dimension::LocalQueue => Some(submission?.local_queue().to_string()),
            Dimension::Flavor => None,
            Dimension::Label(_, visibility) if !visibility.sees(&submission?.key) => Some("(other teams)".into()),
            Dimension::Label(key, _) => submission?.labels.get(key).map(ToString::to_string),
        };
        let key = self.dimensions.iter().map(|dimension| value(dimension).unwrap_or_default()).collect();
        *self.ids.entry(key).or_insert_with(|| {
            self.totals.push(RowTotals::default());
            RowId(self.totals.len() - 1)
        })
    }

    /// Makes a change to a row, and the same change to the total.
    pub fn post(&mut self, row: RowId, change: impl Fn(&mut RowTotals)) {
        change(&mut self.totals[RowId::TOTAL.0]);
        change(&mut self.totals[row.0]);
    }

    /// Changes the account of each flavor resource that an admission uses, in a row and in the total.
    pub fn post_usage(
        &mut self,
        row: RowId,
        admission: &Admission,
        now: Time,
        change: impl Fn(&mut Account, WideAmount),
    ) {
        for (flavor_resource, amount) in admission.usage() {
            self.post(row, |totals| change(account(totals, flavor_resource, now), (*amount).into()));
        }
    }

    /// Sets every account's quota from a state, and its usage to nothing.
    pub fn reset_accounts(&mut self, state: &State, now: Time) {
        self.advance(now);
        for account in self.totals.iter_mut().flat_map(|totals| totals.accounts.values_mut()) {
            account.quota = 0;
            account.usage = 0;
        }
        for node in state.nodes() {
            let is_queue = node.is_queue();
            // A cohort's own quota is in no queue's row.
            let has_row = self.quota() == RowQuota::Known && (is_queue || !self.dimensions.contains(&Dimension::Queue));
            for status in node.flavor_resources().filter(|status| is_queue || status.nominal_quota > 0) {
                let add_quota =
                    |totals: &mut RowTotals| account(totals, status.flavor_resource, now).quota += status.nominal_quota;
                if has_row {
                    let row = self.row(Some(node), node.queue_name(), None);
                    self.post(row, add_quota);
                } else {
                    add_quota(&mut self.totals[RowId::TOTAL.0]);
                }
            }
        }
    }

    /// Brings every account's integrals up to `now`.
    pub fn advance(&mut self, now: Time) {
        for account in self.totals.iter_mut().flat_map(|totals| totals.accounts.values_mut()) {
            account.advance(now);
        }
    }

    /// The figures of the whole cluster.
    pub fn total(&self) -> UsageRow {
        self.totals[RowId::TOTAL.0].report(None, RowQuota::Known)
    }

    /// The figures of every row that has any, in order of their values.
    pub fn report(&self) -> Vec<UsageRow> {
        let flavor_index = self.dimensions.iter().position(|dimension| *dimension == Dimension::Flavor);
        let mut rows = BTreeMap::<RowKey, UsageRow>::new();
        for (key, id) in &self.ids {
            let totals = &self.totals[id.0];
            let Some(flavor_index) = flavor_index else {
                rows.insert(key.clone(), totals.report(None, self.quota()));
                continue;
            };
            for flavor in totals.flavors() {
                let mut key = key.clone();
                key[flavor_index] = flavor.to_string();
                rows.insert(key, totals.report(Some(flavor), self.quota()));
            }
        }
        rows.retain(|_, row| !row.resources.is_empty() || row.workloads + row.finished + row.still_waiting.count > 0);
        let names = || self.dimensions.iter().map(Dimension::to_string);
        rows.into_iter().map(|(key, row)| UsageRow { group: names().zip(key).collect(), ..row }).collect()
    }
}

/// A row's account of a flavor resource, brought up to `now`.
fn account<'a>(totals: &'a mut RowTotals, flavor_resource: &FlavorResource, now: Time) -> &'a mut Account {
    let account = totals.accounts.entry(flavor_resource.clone()).or_default();
    account.advance(now);
    account
}
