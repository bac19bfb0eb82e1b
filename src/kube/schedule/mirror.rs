//! The cluster as its watches last showed it.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{defaults::PodDefaults, job::Identity, kind_named};
use crate::{
    daemon::wall,
    kube::{
        KubeError, Result,
        cluster::Seen,
        sighting::{Item, Observation},
        watch::News,
    },
    model::{Kind, Millis, ObjectKey, Objects, Time, WorkloadKey},
};

/// Kueue and fairlog renew theirs every few seconds.
const LIVE_LEASE: Millis = Millis::SECOND.times(30);

#[derive(Default)]
pub(super) struct Mirror {
    /// Those with a queue's label that have not ended.
    pub jobs: BTreeMap<WorkloadKey, Value>,
    pub objects: Objects,
    /// Those of `objects` that the cluster has.
    pub kinds: BTreeSet<Kind>,
    pub defaults: PodDefaults,
    warned: BTreeSet<(ObjectKey, String)>,
}

/// What must be looked at again.
#[derive(Default)]
pub(super) struct Touched {
    pub jobs: BTreeSet<WorkloadKey>,
    pub objects: bool,
}

impl Seen for Value {
    fn of(mut object: DynamicObject) -> Option<Self> {
        object.metadata.managed_fields = None;
        Some(json!(object))
    }
}

impl Mirror {
    /// It fails on any sign that Kueue is at work.
    pub fn hear(&mut self, kind: &'static str, news: News<Value>, touched: &mut Touched) -> Result<()> {
        match news {
            News::Changed(object) => self.set(kind, object, true, touched),
            News::Deleted(object) => self.set(kind, object, false, touched),
            News::Listed(objects) => {
                self.forget(kind, touched);
                objects.into_iter().try_for_each(|object| self.set(kind, object, true, touched))
            }
            News::Lost(_) | News::Back => Ok(()),
        }
    }

    fn forget(&mut self, kind: &str, touched: &mut Touched) {
        touched.jobs.extend(self.jobs.extract_if(.., |_, job| job["kind"] == kind).map(|(key, _)| key));
        self.defaults.0.retain(|(its_kind, ..), _| *its_kind != kind);
        if let Ok(kind) = kind.parse() {
            let keys: Vec<ObjectKey> = self.objects.of_kind(kind).map(|object| object.key.clone()).collect();
            keys.iter().for_each(|key| self.objects.remove(key));
            self.kinds.insert(kind);
            touched.objects = true;
        }
    }

    fn set(&mut self, kind: &'static str, object: Value, exists: bool, touched: &mut Touched) -> Result<()> {
        let identity = Identity::of_object(&object);
        if let Some((job_kind, key)) = kind_named(kind).zip(identity.key()) {
            touched.jobs.insert(key.clone());
            let is_live = exists && job_kind.progress(&object).outcome.is_none();
            _ = if is_live { self.jobs.insert(key, object) } else { self.jobs.remove(&key) };
        } else if kind.parse::<Kind>().is_ok() {
            let sighting = serde_json::from_value(object).ok().and_then(<Observation as Seen>::of);
            let Some(Observation { item: Item::Object(seen), not_modelled, .. }) = sighting else { return Ok(()) };
            touched.objects = true;
            if !exists {
                self.objects.remove(&seen.object.key);
            } else {
                for field in not_modelled
                    .into_iter()
                    .filter(|field| self.warned.insert((seen.object.key.clone(), field.clone())))
                {
                    tracing::warn!(object = %seen.object.key, field, "this is not honoured");
                }
                self.objects.insert(seen.object);
            }
        } else if PodDefaults::SOURCES.iter().any(|source| source.kind == kind) {
            let key = (kind, identity.namespace, identity.name);
            _ = if exists { self.defaults.0.insert(key, object) } else { self.defaults.0.remove(&key) };
        } else if let Some(sign) = sign_of_kueue(kind, &object, &identity).filter(|_| exists) {
            return Err(KubeError::KueueRuns(sign));
        }
        Ok(())
    }
}

/// Its holder and its last renewal.
pub(super) fn live_lease(lease: &Value) -> Option<(&str, Time)> {
    let (holder, renewed) =
        (lease["spec"]["holderIdentity"].as_str()?, lease["spec"]["renewTime"].as_str()?.parse().ok()?);
    (!holder.is_empty() && wall() - renewed < LIVE_LEASE).then_some((holder, renewed))
}

fn sign_of_kueue(kind: &str, object: &Value, Identity { namespace, name, .. }: &Identity) -> Option<String> {
    let any = |list: &Value, holds: fn(&Value) -> bool| list.as_array().is_some_and(|items| items.iter().any(holds));
    if kind == "Lease" {
        return live_lease(object).map(|(_, renewed)| format!("it renewed the Lease {namespace}/{name} at {renewed}"));
    }
    let is_for_a_job =
        any(&object["metadata"]["ownerReferences"], |owner| owner["kind"].as_str().and_then(kind_named).is_some());
    let has_ended = any(&object["status"]["conditions"], |it| it["type"] == "Finished" && it["status"] == "True");
    (is_for_a_job && !has_ended).then(|| format!("it has made the Workload {namespace}/{name}"))
}
