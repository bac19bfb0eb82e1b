//! One method for each call of the REST API.

use std::{
    io::{self, Read},
    time::Duration,
};

use anyhow::Result;
use ureq::http::Method;

use super::{
    json_api::JsonApi,
    received::Received,
    transport::{Login, Transport},
};
use crate::{
    api::{
        Applied, ApplyQuery, AtQuery, Audit, AuditFormat, AuditQuery, BoostRequest, CallerQuery, CallerView,
        CancelRequest, CancelledWorkloads, CommandRequest, DecisionView, DeleteQuery, Diff, DiffQuery, EventView,
        EventsQuery, Explanation, FinishRequest, HistoryQuery, Manifest, ManifestList, ObjectQuery, ObjectsQuery, Page,
        PatchRequest, PoolHistory, PoolHistoryQuery, PoolView, PoolsQuery, Precondition, PreemptionView,
        PreemptionsQuery, QuotaNodeView, QuotaNodesQuery, RenewQuery, Replay, ReplayQuery, RequeueRequest,
        ResizeRequest, ShareHistory, StateView, SubmissionPreview, SubmitRequest, TokenList, TokenRequest, TokenView,
        UsageFormat, UsageQuery, UsageReport, Verification, VerifyQuery, WhatIfAnswer, WhatIfBody, WorkloadView,
        WorkloadsQuery,
    },
    model::{Object, ObjectKey, PoolName, QuotaNodeKey, Seq, TokenName, WorkloadKey},
};

const NO_QUERY: &() = &();
const SERIES_PER_PAGE: usize = 20;

/// A client of the daemons of one log.
///
/// A method that lists something fetches page after page, and gives them as one. Its query's `limit` is for all pages
/// together, and without one the list is complete.
#[derive(Clone)]
pub struct Client {
    api: JsonApi,
}

impl Client {
    /// Reads the addresses, the token and the certificates. No daemon is called yet.
    pub fn new(login: &Login) -> Result<Self> {
        Ok(Self { api: JsonApi { transport: Transport::new(login)? } })
    }

    /// The daemons' addresses, separated by commas.
    pub fn addresses(&self) -> String {
        self.api.transport.addresses()
    }

    /// From now on, this client and its copies call the daemons of `other`, with its credentials.
    pub fn take_login_of(&self, other: &Self) {
        self.api.transport.take_login_of(&other.api.transport);
    }

    /// A copy of the client that gives each request only so long.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        let mut client = self.clone();
        client.api.transport.timeout = Some(timeout);
        client
    }
}

/// Workloads.
impl Client {
    /// Submits a workload.
    pub fn submit(&self, request: &SubmitRequest) -> Result<Received<WorkloadView>> {
        self.api.send_json(Method::POST, "/v1/workloads", request)
    }

    /// Submits a workload that a user has written in YAML or JSON.
    pub fn submit_text(&self, text: &str) -> Result<Received<WorkloadView>> {
        self.api.send(Method::POST, "/v1/workloads", NO_QUERY, text)
    }

    /// Says what would come of a submission in YAML or JSON, and logs nothing.
    pub fn preview_submission(&self, text: &str) -> Result<Received<SubmissionPreview>> {
        self.api.send(Method::POST, "/v1/workloads/dry-run", NO_QUERY, text)
    }

    /// Lists workloads.
    pub fn workloads(&self, mut query: WorkloadsQuery) -> Result<Received<Page<WorkloadView>>> {
        self.api.list("/v1/workloads", query.limit.take(), &query)
    }

    /// Gives the workload that last had a name. The name may also be that of the workload's Job.
    pub fn workload(&self, key: &WorkloadKey, query: &AtQuery) -> Result<Received<WorkloadView>> {
        self.api.get(&format!("/v1/workloads/{key}"), query)
    }

    /// Gives a workload whenever it changes, until the connection ends.
    pub fn watch_workload(&self, key: &WorkloadKey) -> Result<impl Iterator<Item = Received<WorkloadView>> + use<>> {
        self.api.stream(&format!("/v1/workloads/{key}"), "")
    }

    /// Changes a workload's priority, or whether it is active.
    pub fn patch(&self, key: &WorkloadKey, request: &PatchRequest) -> Result<Received<WorkloadView>> {
        self.api.send_json(Method::PATCH, &format!("/v1/workloads/{key}"), request)
    }

    /// Ends a workload.
    pub fn finish(&self, key: &WorkloadKey, request: &FinishRequest) -> Result<Received<WorkloadView>> {
        self.api.send_json(Method::POST, &format!("/v1/workloads/{key}/finish"), request)
    }

    /// Gives an evicted workload's quota back.
    pub fn release(&self, key: &WorkloadKey, precondition: &Precondition) -> Result<Received<WorkloadView>> {
        self.api.send_json(Method::POST, &format!("/v1/workloads/{key}/release"), precondition)
    }

    /// Cancels workloads, all or none.
    pub fn cancel(&self, request: &CancelRequest) -> Result<Received<CancelledWorkloads>> {
        self.api.send_json(Method::POST, "/v1/workloads/cancel", request)
    }

    /// Gives back any quota that a workload holds, and has it wait again.
    pub fn requeue(&self, key: &WorkloadKey, request: &RequeueRequest) -> Result<Received<WorkloadView>> {
        self.api.send_json(Method::POST, &format!("/v1/workloads/{key}/requeue"), request)
    }

    /// Reports where a workload's command runs, or how it ended.
    pub fn report_command(&self, key: &WorkloadKey, request: &CommandRequest) -> Result<Received<WorkloadView>> {
        self.api.send_json(Method::POST, &format!("/v1/workloads/{key}/command"), request)
    }

    /// Reports that a running workload has just saved its work.
    pub fn checkpoint(&self, key: &WorkloadKey, precondition: &Precondition) -> Result<Received<WorkloadView>> {
        self.api.send_json(Method::POST, &format!("/v1/workloads/{key}/checkpoint"), precondition)
    }

    /// Lowers the numbers of a workload's pods.
    pub fn resize(&self, key: &WorkloadKey, request: &ResizeRequest) -> Result<Received<WorkloadView>> {
        self.api.send_json(Method::POST, &format!("/v1/workloads/{key}/resize"), request)
    }

    /// Boosts a workload for some time.
    pub fn boost(&self, key: &WorkloadKey, request: &BoostRequest) -> Result<Received<WorkloadView>> {
        self.api.send_json(Method::POST, &format!("/v1/workloads/{key}/boost"), request)
    }

    /// Renews a workload's lease.
    pub fn renew(&self, key: &WorkloadKey, query: &RenewQuery) -> Result<Received<WorkloadView>> {
        self.api.send(Method::POST, &format!("/v1/workloads/{key}/renew"), query, "")
    }

    /// Withdraws a workload.
    pub fn delete_workload(&self, key: &WorkloadKey) -> Result<Received<WorkloadView>> {
        self.api.send(Method::DELETE, &format!("/v1/workloads/{key}"), NO_QUERY, "")
    }
}

/// Objects, quota and concurrency pools.
impl Client {
    /// Applies objects, all or none.
    pub fn apply(&self, objects: Vec<Object>, query: &ApplyQuery) -> Result<Received<Applied>> {
        self.api.send(Method::POST, "/v1/apply", query, &serde_json::to_string(&ManifestList::new(objects))?)
    }

    /// Deletes objects, all or none.
    pub fn delete_objects(&self, objects: Vec<Object>, query: &DeleteQuery) -> Result<Received<Applied>> {
        self.api.send(Method::POST, "/v1/delete", query, &serde_json::to_string(&ManifestList::new(objects))?)
    }

    /// Deletes one object. The query's namespace is taken from the key.
    pub fn delete_object(&self, key: &ObjectKey, query: DeleteQuery) -> Result<Received<Applied>> {
        let (path, namespace) = object_path_and_namespace(key);
        self.api.send(Method::DELETE, &path, &DeleteQuery { namespace, ..query }, "")
    }

    /// Lists objects as manifests.
    pub fn objects(&self, mut query: ObjectsQuery) -> Result<Received<Page<Manifest>>> {
        self.api.list("/v1/objects", query.limit.take(), &query)
    }

    /// Gives one object as a manifest.
    pub fn object(&self, key: &ObjectKey, query: AtQuery) -> Result<Received<Manifest>> {
        let (path, namespace) = object_path_and_namespace(key);
        self.api.get(&path, &ObjectQuery { namespace, at: query.at })
    }

    /// Gives everything about one moment.
    pub fn state(&self, query: &AtQuery) -> Result<Received<StateView>> {
        self.api.get("/v1/state", query)
    }

    /// Lists queues and cohorts together.
    pub fn shares(&self, mut query: QuotaNodesQuery) -> Result<Received<Page<QuotaNodeView>>> {
        self.api.list("/v1/shares", query.limit.take(), &query)
    }

    /// Lists ClusterQueues.
    pub fn queues(&self, mut query: QuotaNodesQuery) -> Result<Received<Page<QuotaNodeView>>> {
        self.api.list("/v1/queues", query.limit.take(), &query)
    }

    /// Lists cohorts.
    pub fn cohorts(&self, mut query: QuotaNodesQuery) -> Result<Received<Page<QuotaNodeView>>> {
        self.api.list("/v1/cohorts", query.limit.take(), &query)
    }

    /// Gives one ClusterQueue or cohort.
    pub fn quota_node(&self, key: &QuotaNodeKey, query: &AtQuery) -> Result<Received<QuotaNodeView>> {
        match key {
            QuotaNodeKey::Queue(name) => self.api.get(&format!("/v1/queues/{name}"), query),
            QuotaNodeKey::Cohort(name) => self.api.get(&format!("/v1/cohorts/{name}"), query),
        }
    }

    /// Gives shares over time.
    pub fn share_history(&self, mut query: HistoryQuery) -> Result<Received<ShareHistory>> {
        self.api.join_pages(
            "/v1/shares/history",
            &["series", "localQueues"],
            SERIES_PER_PAGE,
            query.limit.take(),
            &query,
        )
    }

    /// Lists concurrency pools.
    pub fn pools(&self, mut query: PoolsQuery) -> Result<Received<Page<PoolView>>> {
        self.api.list("/v1/pools", query.limit.take(), &query)
    }

    /// Gives one concurrency pool.
    pub fn pool(&self, name: &PoolName, query: &AtQuery) -> Result<Received<PoolView>> {
        self.api.get(&format!("/v1/pools/{name}"), query)
    }

    /// Gives a pool's demand and limits over time.
    pub fn pool_history(&self, name: &PoolName, query: &PoolHistoryQuery) -> Result<Received<PoolHistory>> {
        self.api.get(&format!("/v1/pools/{name}/history"), query)
    }

    /// Reports one period's demand to a pool, as JSON, YAML or a kube-apiserver's `/metrics`.
    pub fn sample(&self, name: &PoolName, text: &str) -> Result<Received<PoolView>> {
        self.api.send(Method::POST, &format!("/v1/pools/{name}/samples"), NO_QUERY, text)
    }
}

/// The log, and questions about the past.
impl Client {
    /// Lists events.
    pub fn events(&self, mut query: EventsQuery) -> Result<Received<Page<EventView>>> {
        self.api.list("/v1/events", query.limit.take(), &query)
    }

    /// Gives events as they are logged, until the connection ends.
    pub fn follow_events(&self, query: &EventsQuery) -> Result<impl Iterator<Item = Received<EventView>> + use<>> {
        self.api.stream("/v1/events", &serde_urlencoded::to_string(query)?)
    }

    /// Lists preemptions.
    pub fn preemptions(&self, mut query: PreemptionsQuery) -> Result<Received<Page<PreemptionView>>> {
        self.api.list("/v1/preemptions", query.limit.take(), &query)
    }

    /// Gives a decision as it was logged.
    pub fn decision(&self, id: Seq) -> Result<Received<DecisionView>> {
        self.api.get(&format!("/v1/decisions/{id}"), NO_QUERY)
    }

    /// Decides a past decision again.
    pub fn replay(&self, id: Seq, query: &ReplayQuery) -> Result<Received<Replay>> {
        self.api.get(&format!("/v1/decisions/{id}/replay"), query)
    }

    /// Explains why a workload waits, runs or was preempted.
    pub fn explain(&self, key: &WorkloadKey, query: &AtQuery) -> Result<Received<Explanation>> {
        self.api.get(&format!("/v1/workloads/{key}/explain"), query)
    }

    /// Compares two moments.
    pub fn diff(&self, query: &DiffQuery) -> Result<Received<Diff>> {
        self.api.get("/v1/diff", query)
    }

    /// Checks that the guarantees held over a span.
    pub fn audit(&self, query: &AuditQuery) -> Result<Received<Audit>> {
        self.api.get("/v1/audit", query)
    }

    /// Gives an audit as a Markdown document.
    pub fn audit_markdown(&self, query: AuditQuery) -> Result<String> {
        let query = AuditQuery { format: Some(AuditFormat::Markdown), ..query };
        Ok(io::read_to_string(self.api.download("/v1/audit", &serde_urlencoded::to_string(query)?)?)?)
    }

    /// Reports who used how much in a span.
    pub fn usage(&self, query: &UsageQuery) -> Result<Received<UsageReport>> {
        self.api.get("/v1/usage", query)
    }

    /// Gives a usage report as CSV.
    pub fn usage_csv(&self, query: UsageQuery) -> Result<String> {
        let query = UsageQuery { format: Some(UsageFormat::Csv), ..query };
        Ok(io::read_to_string(self.api.download("/v1/usage", &serde_urlencoded::to_string(query)?)?)?)
    }

    /// Plays a span again under other manifests.
    pub fn what_if(&self, body: &WhatIfBody) -> Result<Received<WhatIfAnswer>> {
        self.api.send(Method::POST, "/v1/whatif", NO_QUERY, &serde_json::to_string(body)?)
    }

    /// Checks that the log is whole, and replays the same.
    pub fn verify(&self, query: &VerifyQuery) -> Result<Received<Verification>> {
        self.api.get("/v1/verify", query)
    }
}

/// Administration.
impl Client {
    /// Says what the token allows, and to which queues a namespace can submit. By default that is the token's own.
    pub fn whoami(&self, namespace: Option<&str>) -> Result<Received<CallerView>> {
        self.api.get("/v1/whoami", &CallerQuery { namespace: namespace.map(Into::into) })
    }

    /// Creates a named token.
    pub fn create_token(&self, request: &TokenRequest) -> Result<Received<TokenView>> {
        self.api.send_json(Method::POST, "/v1/tokens", request)
    }

    /// Lists the named tokens.
    pub fn tokens(&self) -> Result<Received<TokenList>> {
        self.api.get("/v1/tokens", NO_QUERY)
    }

    /// Revokes a named token, and lists those that are left.
    pub fn revoke_token(&self, name: &TokenName) -> Result<Received<TokenList>> {
        self.api.send(Method::DELETE, &format!("/v1/tokens/{name}"), NO_QUERY, "")
    }

    /// Downloads the log and the named tokens, gzipped.
    pub fn backup(&self) -> Result<impl Read + use<>> {
        self.api.download("/v1/backup", "")
    }

    /// Downloads the log as JSON Lines.
    pub fn export(&self) -> Result<impl Read + use<>> {
        self.api.download("/v1/export", "")
    }
}

/// The path of an object, and the namespace that goes in the query.
fn object_path_and_namespace(ObjectKey { kind, name }: &ObjectKey) -> (String, Option<String>) {
    match name.split_once('/') {
        Some((namespace, name)) => (format!("/v1/objects/{kind}/{name}"), Some(namespace.into())),
        // The Configuration has no name, and answers to any.
        None if name.is_empty() => (format!("/v1/objects/{kind}/-"), None),
        None => (format!("/v1/objects/{kind}/{name}"), None),
    }
}
