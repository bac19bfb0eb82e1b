//! Clients that note what a daemon acknowledges.

use std::{collections::BTreeSet, sync::mpsc, thread};

use serde_json::{Value, json};

use super::{Api, fair, job, lab};

const CLIENTS: usize = 6;
const MOST_JOBS: usize = 2000;

/// The type and the workload of each event.
#[derive(Default)]
pub struct Acknowledged(pub BTreeSet<(String, String)>);

/// The queues that the traffic goes to.
pub fn contended() -> Value {
    lab(0, &[("a", 2), ("b", 2)], &[fair()])
}

/// Submits a job and finishes it, for as long as both are acknowledged.
pub fn one_job(api: &Api, key: &str, mut tell: impl FnMut((String, String))) -> Option<()> {
    let body = job(key, 1, json!({"gracePeriod": "0s"})).to_string();
    api.try_call("POST", "/v1/workloads", &body).filter(|reply| reply.status == 201)?;
    tell(("WorkloadSubmitted".into(), key.into()));
    api.try_call("POST", &format!("/v1/workloads/{key}/finish"), "").filter(|reply| reply.status == 200)?;
    tell(("WorkloadFinished".into(), key.into()));
    Some(())
}

impl Acknowledged {
    /// Several clients write until, after so many acknowledgements, `interrupt` makes them fail.
    pub fn until(&mut self, api: Api, round: u64, acknowledgements: usize, interrupt: impl FnOnce()) {
        let (tell, told) = mpsc::channel();
        thread::scope(|scope| {
            for client in 0..CLIENTS {
                let (api, tell) = (&api, tell.clone());
                let key = move |n: usize| format!("{}/r{round}-c{client}-{n}", ["a", "b"][n % 2]);
                scope
                    .spawn(move || (0..MOST_JOBS).try_for_each(|n| one_job(api, &key(n), |it| tell.send(it).unwrap())));
            }
            drop(tell);
            self.0.extend(told.iter().take(acknowledgements));
            interrupt();
            self.0.extend(told.iter());
        });
    }

    /// Nothing is lost, nothing is doubled, and the log replays the same.
    #[track_caller]
    pub fn check(&self, api: &Api, case: &str) {
        let events = api.all("/v1/events?type=WorkloadSubmitted,WorkloadFinished", 10_000);
        let text = |event: &Value, field: &str| event[field].as_str().unwrap().to_owned();
        let logged: BTreeSet<_> = events.iter().map(|event| (text(event, "type"), text(event, "workload"))).collect();
        assert_eq!(logged.len(), events.len(), "{case}: something is doubled");
        assert_eq!(self.0.difference(&logged).next(), None, "{case}: it is lost");
        let verification = api.get("/v1/verify");
        assert_eq!(verification["verdict"], "Intact", "{case}: {verification}");
    }
}
