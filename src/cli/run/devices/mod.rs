//! Chooses the GPUs of this machine that a command gets.
//!
//! The daemon grants only a number. If programs outside fairlog use some GPUs, it grants more than are free, and the
//! admitted commands then form a line of their own on the machine, in the order of their admissions.

mod locks;
mod nvidia;

use std::{
    collections::HashSet,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use locks::Lock;
use serde::{Deserialize, Serialize};

use crate::{
    api::{FlavorOffer, PodSetRequest, QueueOffer},
    cli::{commands::workloads::is_gpu, output::note},
    daemon::wall,
    model::Quantity,
    render::words::{count, listed},
};

/// The variables by which a user may have limited the choice. ROCm applies the last before the other two.
const VISIBLE_DEVICES: [&str; 3] = ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];
const MAX_DEVICES: usize = 256;
/// `nvidia-smi` is slow, so a command that waits for devices asks it no more often than this.
const POLL_INTERVAL: Duration = Duration::from_secs(4);
/// Such a command also returns to its queue's line now and then, where it may preempt. The time doubles from the first.
const FIRST_RETURN: Duration = Duration::from_secs(60);
const LATEST_RETURN: Duration = Duration::from_secs(3600);

/// How many of which devices a command needs.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeviceRequest {
    count: usize,
    candidates: Vec<Device>,
    /// Whether `nvidia-smi` can say which of them are in use.
    is_nvidia: bool,
    /// The name of the machine's line for devices. A command that the user has limited to some devices is in none.
    line: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Device {
    /// What goes into `CUDA_VISIBLE_DEVICES`.
    name: String,
    /// What is locked.
    id: String,
}

impl DeviceRequest {
    /// The devices that a pod set needs of this host, whose flavors are `own`. `None` if `run` cannot choose any.
    pub fn new(pod_set: &PodSetRequest, offer: &QueueOffer, own: &[&FlavorOffer], host: &str) -> Result<Option<Self>> {
        let Some((resource, amount)) = pod_set.requests.iter().find(|(resource, _)| is_gpu(resource)) else {
            // Where the queue shares GPUs out, a command that asks for none must use none.
            let has_gpus =
                offer.flavors.iter().flat_map(|flavor| flavor.quota.keys()).any(|name| is_gpu(name.as_str()));
            return Ok(has_gpus.then(|| Self { count: 0, candidates: Vec::new(), is_nvidia: false, line: None }));
        };
        // The daemon words the errors of amounts.
        let Ok(needed) = amount.parse::<Quantity>().map(|quantity| quantity.to_f64().ceil() as usize) else {
            return Ok(None);
        };
        let gpus = if resource.starts_with("amd.com/") { None } else { nvidia::gpus()? };
        let is_nvidia = gpus.is_some();
        let owned: f64 = own.iter().filter_map(|flavor| flavor.quota.get(resource.as_str())).map(|quota| quota.0).sum();
        let all: Vec<Device> = match gpus {
            Some(gpus) => gpus.into_iter().map(|gpu| Device { name: gpu.index, id: gpu.uuid }).collect(),
            None if own.is_empty() => {
                note(
                    "warning",
                    "no GPU is chosen for the command, because there is no nvidia-smi and no flavor names this host",
                );
                return Ok(None);
            }
            None => {
                let numbers = 0..(owned as usize).min(MAX_DEVICES);
                numbers.map(|index| Device { name: index.to_string(), id: format!("{host:.64}/{index}") }).collect()
            }
        };
        let limit = VISIBLE_DEVICES.into_iter().find_map(|variable| Some((variable, std::env::var(variable).ok()?)));
        let line = all.first().filter(|_| limit.is_none()).map(|first| format!("line/{:.64}/", first.id));
        let (source, candidates) = match limit {
            Some((variable, list)) => (format!("{variable} names"), named_in(&list, &all).context(variable)?),
            None => (format!("{host} has"), all),
        };
        ensure!(needed <= candidates.len(), "it needs {}, and {source} {}", count(needed, "GPU"), candidates.len());
        Ok(Some(Self { count: needed, candidates, is_nvidia, line }))
    }
}

/// The devices that a list such as `0,2` or `GPU-8932f937` names.
fn named_in(list: &str, all: &[Device]) -> Result<Vec<Device>> {
    let mut named = Vec::<Device>::new();
    // As in CUDA, a negative number ends the list.
    for word in list.split(',').map(str::trim).filter(|word| !word.is_empty()).take_while(|word| !word.starts_with('-'))
    {
        let known =
            all.iter().find(|device| device.name == word || word.starts_with("GPU-") && device.id.starts_with(word));
        let part_of_gpu = word.starts_with("MIG-").then(|| Device { name: word.into(), id: format!("{word:.80}") });
        let device = known.cloned().or(part_of_gpu).with_context(|| format!("{word} is no GPU of this machine"))?;
        if named.iter().all(|earlier| earlier.id != device.id) {
            named.push(device);
        }
    }
    Ok(named)
}

/// The devices that one command has, until this is dropped.
#[derive(Default)]
pub struct Devices(Vec<(String, Lock)>);

impl Devices {
    /// Their numbers.
    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(|(name, _)| name.clone()).collect()
    }

    /// Makes them the only ones that a command sees.
    pub fn show_to(&self, command: &mut Command) {
        let [cuda, hip, rocr] = VISIBLE_DEVICES;
        let list = self.names().join(",");
        // By default CUDA numbers the fastest GPU first, and `nvidia-smi` does not.
        command.env(cuda, &list).env(hip, &list).env_remove(rocr).env("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    }
}

/// Why a command cannot have its devices now.
pub struct Shortage {
    /// A clause that can follow "because".
    pub reason: String,
    /// Whether commands that were admitted earlier wait for devices too.
    pub is_behind_others: bool,
}

/// One command's wait for its devices.
pub struct DeviceWait {
    request: Option<DeviceRequest>,
    /// The command's place in the machine's line. Its name is the time of joining, a random number and the need.
    ticket: Option<(String, Lock)>,
    polled_at: Instant,
    returns_at: Instant,
    return_after: Duration,
}

impl DeviceWait {
    /// A wait that has not yet joined the machine's line.
    pub fn new(request: Option<DeviceRequest>) -> Self {
        let now = Instant::now();
        Self { request, ticket: None, polled_at: now, returns_at: now + FIRST_RETURN, return_after: FIRST_RETURN }
    }

    /// Takes all the devices that are needed, or else joins the machine's line.
    pub fn take(&mut self) -> Result<Devices, Shortage> {
        let Some(request) = self.request.clone().filter(|request| request.count > 0) else {
            return Ok(Devices::default());
        };
        let held = locks::held();
        let ahead = self.needs_ahead(&held);
        let taken = available(&request, &held, &ahead).and_then(|free| {
            let locked = free.into_iter().filter_map(|device| Some((device.name.clone(), Lock::take(&device.id)?)));
            let devices: Vec<_> = locked.take(request.count).collect();
            if devices.len() == request.count { Ok(Devices(devices)) } else { Err(shortage_reason(&request, &[])) }
        });
        if let (Err(_), None, Some(line)) = (&taken, &self.ticket, &request.line) {
            let name = format!("{line}{:015}-{:04x}/{}", wall().0, fastrand::u16(..), request.count);
            self.ticket = Lock::take(&name).map(|lock| (name, lock));
        }
        self.returns_at = Instant::now() + self.return_after;
        taken.map_err(|reason| Shortage { reason, is_behind_others: !ahead.is_empty() })
    }

    /// Whether a workload that has stepped out of its queue's line for want of devices should return to it.
    pub fn is_worth_another_try(&mut self) -> bool {
        let Some(request) = &self.request else { return true };
        let held = locks::held();
        let ahead = self.needs_ahead(&held);
        if self.polled_at.elapsed() < POLL_INTERVAL || ahead.iter().any(|need| *need <= request.count) {
            return false;
        }
        self.polled_at = Instant::now();
        if self.polled_at >= self.returns_at {
            self.return_after = (self.return_after * 2).min(LATEST_RETURN);
            return true;
        }
        available(request, &held, &ahead).is_ok()
    }

    /// Gives up the place in the machine's line.
    pub fn leave_line(&mut self) {
        self.ticket = None;
    }

    /// How many devices each of the commands ahead of this one needs, the first first.
    fn needs_ahead(&self, held: &[String]) -> Vec<usize> {
        let Some(line) = self.request.as_ref().and_then(|request| request.line.as_ref()) else { return Vec::new() };
        let is_ahead =
            |name: &&String| name.starts_with(line) && self.ticket.as_ref().is_none_or(|(own, _)| *name < own);
        let mut tickets: Vec<&String> = held.iter().filter(is_ahead).collect();
        tickets.sort();
        tickets.into_iter().filter_map(|name| name.rsplit('/').next()?.parse().ok()).collect()
    }
}

/// The free devices, if enough are left once those ahead in the line have had theirs. Otherwise, why not.
fn available<'a>(request: &'a DeviceRequest, held: &[String], ahead: &[usize]) -> Result<Vec<&'a Device>, String> {
    let busy =
        if request.is_nvidia { nvidia::busy_gpus().map_err(|error| format!("{error:#}"))? } else { HashSet::new() };
    let unlocked = request.candidates.iter().filter(|device| !held.contains(&device.id));
    let (strangers, free): (Vec<&Device>, Vec<&Device>) = unlocked.partition(|device| busy.contains(&device.id));
    let left = ahead.iter().fold(free.len(), |left, need| left.checked_sub(*need).unwrap_or(left));
    if left >= request.count { Ok(free) } else { Err(shortage_reason(request, &strangers)) }
}

fn shortage_reason(request: &DeviceRequest, strangers: &[&Device]) -> String {
    let wait = format!("it waits for {} of its machine", count(request.count, "free GPU"));
    match strangers {
        [] => wait,
        _ => format!(
            "{wait}, where programs outside fairlog use GPU {:.500}",
            listed(strangers.iter().map(|device| &device.name))
        ),
    }
}
