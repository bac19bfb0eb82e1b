//! A lab's short file, and the manifests that it stands for.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{
    cli::machine::HOST_LABELS,
    model::{
        FlavorName, Invalid, Millis, NamespaceName, Quantity, QueueName, ResourceName, TokenGrant,
        parse::{Field, Fields},
    },
};

const DEFAULT_PORT: u16 = 7420;
/// A ClusterQueue lists at most this many flavors for a resource.
const MAX_SERVERS: usize = 64;
const MAX_GROUPS: usize = 1000;
const MAX_MEMBERS: usize = 1000;
const MAX_GPUS: u32 = 1 << 16;
const COHORT: &str = "lab";
const KUEUE: &str = "kueue.x-k8s.io/v1beta2";

/// Servers, and the groups that share them.
pub struct Lab {
    /// Where the members reach the daemon.
    pub daemon: DaemonAddress,
    servers: BTreeMap<FlavorName, u32>,
    groups: BTreeMap<QueueName, Group>,
    resource: ResourceName,
    max_gpus_per_person: Option<u32>,
    max_run_time: Option<Millis>,
    half_life: Millis,
    overtaking_limit: Millis,
}

/// A host and a port.
pub struct DaemonAddress {
    /// A name or an IPv4 address.
    pub host: FlavorName,
    /// The port that the daemon listens on.
    pub port: u16,
}

impl DaemonAddress {
    /// The address as a login has it.
    pub fn url(&self) -> String {
        format!("https://{}:{}", self.host, self.port)
    }
}

struct Group {
    weight: Quantity,
    members: Vec<NamespaceName>,
}

impl Lab {
    /// Reads the fields of a lab's file.
    pub fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let daemon = fields.require("daemon").and_then(|field| field.parse_with(read_address));
        let servers = read_filled_map(fields, "servers", MAX_SERVERS, |gpus| gpus.integer(1, MAX_GPUS));
        let mut members = BTreeSet::new();
        let groups = read_filled_map(fields, "groups", MAX_GROUPS, |group| {
            group.fields(|fields| read_group(fields, &mut members))
        });
        let resource = fields.parse("resource").unwrap_or_else(|| ResourceName::trusted("nvidia.com/gpu"));
        let max_gpus_per_person = fields.get("maxGpusPerPerson").and_then(|field| field.integer(1, MAX_GPUS));
        let max_run_time = read_span(fields, "maxRunTime");
        let half_life = read_span(fields, "halfLife").unwrap_or(Millis::DAY);
        let overtaking_limit = fields.parse("overtakingLimit").unwrap_or(Millis::HOUR);
        Some(Self {
            daemon: daemon?,
            servers,
            groups,
            resource,
            max_gpus_per_person,
            max_run_time,
            half_life,
            overtaking_limit,
        })
    }

    /// The members of all groups.
    pub fn members(&self) -> impl Iterator<Item = &NamespaceName> {
        self.groups.values().flat_map(|group| &group.members)
    }

    /// The cohort owns every GPU and the groups own none, so that their weights alone divide the lab.
    pub fn manifests(&self) -> Vec<Value> {
        let mut manifests = vec![json!({
            "apiVersion": format!("config.{KUEUE}"),
            "kind": "Configuration",
            "fairSharing": {"strategy": "HistoricalBorrowing", "historicalBorrowing": {"borrowingHalfLifeTime": self.half_life}},
            "workProtection": {"enable": true},
            "admissionFairSharing": {"usageHalfLifeTime": self.half_life},
            "overtakingLimit": self.overtaking_limit,
        })];
        for server in self.servers.keys() {
            manifests.push(manifest(
                "ResourceFlavor",
                json!({"name": server}),
                json!({"nodeLabels": {HOST_LABELS[0]: server}}),
            ));
        }
        manifests.push(manifest("Cohort", json!({"name": COHORT}), json!({"resourceGroups": self.quota(|gpus| gpus)})));
        for (name, group) in &self.groups {
            manifests.push(manifest("ClusterQueue", json!({"name": name}), self.queue_spec(group)));
            let mut spec = json!({"clusterQueue": name});
            if let Some(limit) = self.max_gpus_per_person {
                spec["usageLimit"] = json!({self.resource.as_str(): limit});
            }
            let local_queue =
                |member| manifest("LocalQueue", json!({"name": "main", "namespace": member}), spec.clone());
            manifests.extend(group.members.iter().map(local_queue));
        }
        manifests
    }

    fn queue_spec(&self, group: &Group) -> Value {
        let mut spec = json!({
            "cohortName": COHORT,
            "namespaceSelector": {},
            "fairSharing": {"weight": group.weight},
            "preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"},
            "admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"},
            "resourceGroups": self.quota(|_| 0),
        });
        if let Some(limit) = self.max_run_time {
            spec["workloadLimits"] = json!({"maxRunTime": limit});
        }
        spec
    }

    fn quota(&self, owned: fn(u32) -> u32) -> Value {
        let flavor = |(server, gpus): (&FlavorName, &u32)| json!({"name": server, "resources": [{"name": self.resource, "nominalQuota": owned(*gpus)}]});
        json!([{"coveredResources": [self.resource], "flavors": self.servers.iter().map(flavor).collect::<Vec<_>>()}])
    }
}

fn manifest(kind: &str, metadata: Value, spec: Value) -> Value {
    json!({"apiVersion": KUEUE, "kind": kind, "metadata": metadata, "spec": spec})
}

fn read_address(text: &str) -> Result<DaemonAddress, Invalid> {
    let (host, port) = text.split_once(':').map_or((text, Ok(DEFAULT_PORT)), |(host, port)| (host, port.parse()));
    match (host.to_lowercase().parse(), port) {
        (Ok(host), Ok(port @ 1..)) => Ok(DaemonAddress { host, port }),
        _ => Err(Invalid(
            "write the name of the daemon's machine, with a port or without, like gpu1 or gpu1:7420".into(),
        )),
    }
}

fn read_filled_map<K: std::str::FromStr<Err = Invalid> + Ord, V>(
    fields: &mut Fields<'_, '_>,
    key: &'static str,
    max: usize,
    mut read: impl FnMut(Field<'_>) -> Option<V>,
) -> BTreeMap<K, V> {
    let Some(field) = fields.require(key) else { return BTreeMap::new() };
    let mut has_any = false;
    let map = field.map(max, |_, value| {
        has_any = true;
        read(value)
    });
    if !has_any {
        field.error("name at least one");
    }
    map
}

fn read_span(fields: &mut Fields<'_, '_>, key: &'static str) -> Option<Millis> {
    let field = fields.get(key)?;
    match field.parse()? {
        span if span < Millis::MINUTE => field.refuse("use at least 1m"),
        span => Some(span),
    }
}

fn read_group(fields: &mut Fields<'_, '_>, seen: &mut BTreeSet<NamespaceName>) -> Option<Group> {
    let weight = fields.parse("weight").unwrap_or(Quantity::ONE);
    let members = fields.require("members")?.list(0, MAX_MEMBERS, |item| match item.parse::<NamespaceName>()? {
        member if TokenGrant::RESERVED.contains(&member.as_str()) => {
            item.refuse("fairlog uses this name itself; choose another")
        }
        member if !seen.insert(member.clone()) => {
            item.refuse(format_args!("{member} is listed twice; a person is in one group"))
        }
        member => Some(member),
    });
    Some(Group { weight, members })
}
