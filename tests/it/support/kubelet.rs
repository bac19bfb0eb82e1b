//! A stand-in for kube-scheduler and the kubelet. It binds pods and reports them as running, but runs no container.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::Arc,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, Config, ResourceExt,
    api::{
        ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, Preconditions,
        WatchEvent, WatchParams,
    },
    config::{KubeConfigOptions, Kubeconfig},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, oneshot};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const CONCURRENT_PODS: usize = 16;

/// It starts every pod that has no scheduling gate, until it is dropped.
pub struct Kubelet {
    pods: Arc<Mutex<Pods>>,
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Pods {
    /// `None` keeps terminating pods.
    termination_delay: Option<Duration>,
    /// The uids of the pods that have been taken up, so that none is started twice.
    seen: HashSet<String>,
    started: Vec<String>,
    /// By uid, with the time at which the deletion was first seen.
    terminating: HashMap<String, (Instant, DynamicObject)>,
}

impl Kubelet {
    /// A terminating pod is removed at once, until `set_termination_delay` says otherwise.
    pub fn start(kubeconfig: &Path) -> Self {
        let pods = Arc::new(Mutex::new(Pods { termination_delay: Some(Duration::ZERO), ..Pods::default() }));
        let (file, shared) = (Kubeconfig::read_from(kubeconfig).unwrap(), pods.clone());
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
                config.proxy_url = None;
                let client = Client::try_from(config).unwrap();
                let node = Node { client, pods: shared, permits: Arc::new(Semaphore::new(CONCURRENT_PODS)) };
                tokio::select! {
                    _ = stopped => {}
                    () = node.follow_pods() => {}
                    () = node.remove_terminated_pods() => {}
                }
            });
        });
        Self { pods, stop: Some(stop), thread: Some(thread) }
    }

    /// How long a deleted pod stays terminating. It also applies to those that are terminating now.
    pub fn set_termination_delay(&self, delay: Duration) {
        self.pods.lock().termination_delay = Some(delay);
    }

    /// Keeps deleted pods terminating, until the next `set_termination_delay`.
    pub fn hold_terminating_pods(&self) {
        self.pods.lock().termination_delay = None;
    }

    /// The `namespace/name` of every pod that it ever started, in order. A pod that was replaced adds to this.
    pub fn started(&self) -> Vec<String> {
        self.pods.lock().started.clone()
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// The status of a pod in a phase. Only a running pod is ready.
pub fn pod_status(phase: &str) -> Value {
    let ready = if phase == "Running" { "True" } else { "False" };
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    json!({"phase": phase, "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": now}]})
}

#[derive(Clone)]
struct Node {
    client: Client,
    pods: Arc<Mutex<Pods>>,
    permits: Arc<Semaphore>,
}

impl Node {
    /// Lists again whenever the watch ends, since a test may restart the API server.
    async fn follow_pods(&self) {
        loop {
            let _ = self.list_and_watch().await;
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn list_and_watch(&self) -> kube::Result<()> {
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &ApiResource::erase::<Pod>(&()));
        let list = api.list(&ListParams::default()).await?;
        list.items.into_iter().for_each(|pod| self.observe(pod));
        let version = list.metadata.resource_version.unwrap_or_default();
        let mut events = api.watch(&WatchParams::default(), &version).await?.boxed();
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => self.observe(pod),
                WatchEvent::Error(_) => break,
                WatchEvent::Deleted(_) | WatchEvent::Bookmark(_) => {}
            }
        }
        Ok(())
    }

    fn observe(&self, pod: DynamicObject) {
        // The chart's pod must not count among the jobs' pods. A test runs fairlog as a process in its place.
        if pod.metadata.namespace.as_deref() == Some("fairlog") {
            return;
        }
        let (mut pods, uid) = (self.pods.lock(), pod.uid().unwrap());
        let is_gated = pod.data["spec"]["schedulingGates"].as_array().is_some_and(|gates| !gates.is_empty());
        match pod.metadata.deletion_grace_period_seconds {
            // Only finalizers keep it, and those are their owners' to remove.
            Some(0) => _ = pods.terminating.remove(&uid),
            Some(_) => _ = pods.terminating.entry(uid).or_insert((Instant::now(), pod)),
            None if !is_gated && pod.data["status"]["phase"] == "Pending" && pods.seen.insert(uid) => {
                tokio::spawn(self.clone().start(pod));
            }
            None => {}
        }
    }

    async fn start(self, pod: DynamicObject) {
        let _permit = self.permits.acquire().await;
        let (api, name) = (self.api(&pod), pod.name_any());
        let binding = json!({"metadata": {"name": name, "uid": pod.uid()}, "target": {"name": "node"}});
        let options = PostParams::default();
        let bound = retry(|| api.create_subresource::<Value, Value>("binding", &name, &options, &binding)).await;
        if (bound || pod.data["spec"]["nodeName"].is_string()) && self.set_phase(&pod, "Running").await {
            self.pods.lock().started.push(format!("{}/{name}", pod.namespace().unwrap()));
        }
    }

    async fn remove_terminated_pods(&self) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let mut pods = self.pods.lock();
            let Some(delay) = pods.termination_delay else { continue };
            for (_, (_, pod)) in pods.terminating.extract_if(|_, (since, _)| since.elapsed() >= delay) {
                tokio::spawn(self.clone().remove(pod));
            }
        }
    }

    /// A real kubelet also gives a pod its last phase before it deletes it.
    async fn remove(self, pod: DynamicObject) {
        let _permit = self.permits.acquire().await;
        if !matches!(pod.data["status"]["phase"].as_str(), Some("Succeeded" | "Failed")) {
            self.set_phase(&pod, "Failed").await;
        }
        let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
        let options = DeleteParams::default().grace_period(0).preconditions(same_pod);
        let (api, name) = (self.api(&pod), pod.name_any());
        retry(|| api.delete(&name, &options)).await;
    }

    /// The uid keeps the patch off a later pod of the same name, such as a StatefulSet makes.
    async fn set_phase(&self, pod: &DynamicObject, phase: &str) -> bool {
        let patch = Patch::Strategic(json!({"metadata": {"uid": pod.uid()}, "status": pod_status(phase)}));
        let (api, name, options) = (self.api(pod), pod.name_any(), PatchParams::default());
        retry(|| api.patch_status(&name, &options, &patch)).await
    }

    fn api(&self, pod: &DynamicObject) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &pod.namespace().unwrap(), &ApiResource::erase::<Pod>(&()))
    }
}

/// Repeats a call until the API server accepts or refuses it, and says whether it accepted.
async fn retry<T, F: Future<Output = kube::Result<T>>>(call: impl Fn() -> F) -> bool {
    loop {
        match call().await {
            Ok(_) => return true,
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 404 | 409 | 422) => return false,
            Err(_) => {}
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
