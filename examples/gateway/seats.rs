//! Seats: each level's limit, its waiting requests, and the measure of its demand.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use anyhow::Context;
use axum::{
    Router,
    extract::{Request, State},
    http::StatusCode,
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;

const LEVEL_HEADER: &str = "x-priority-level";
/// A level's requests beyond this, running and waiting, are turned away.
const MAX_DEMAND: u64 = 1000;

pub type Limits = BTreeMap<String, u64>;

pub struct Gateway {
    agent: ureq::Agent,
    url: String,
    authorization: String,
    levels: Mutex<BTreeMap<String, Arc<Level>>>,
}

struct Level {
    exempt: bool,
    counts: Mutex<Counts>,
    freed: Notify,
}

struct Counts {
    limit: u64,
    running: u64,
    /// Running and waiting.
    demand: u64,
    period: Period,
}

/// Demand over time, from which its mean and deviation follow.
struct Period {
    began: Instant,
    until: Instant,
    high: u64,
    area: f64,
    square_area: f64,
}

impl Period {
    fn starting_with(demand: u64) -> Self {
        let now = Instant::now();
        Self { began: now, until: now, high: demand, area: 0.0, square_area: 0.0 }
    }
}

impl Counts {
    fn set_demand(&mut self, demand: u64) {
        let (period, now) = (&mut self.period, Instant::now());
        let seconds = (now - std::mem::replace(&mut period.until, now)).as_secs_f64();
        period.area += self.demand as f64 * seconds;
        period.square_area += (self.demand as f64).powi(2) * seconds;
        (period.high, self.demand) = (period.high.max(demand), demand);
    }

    fn end_period(&mut self) -> Value {
        self.set_demand(self.demand);
        let Period { began, until, high, area, square_area } =
            std::mem::replace(&mut self.period, Period::starting_with(self.demand));
        let seconds = (until - began).as_secs_f64().max(f64::MIN_POSITIVE);
        let mean = area / seconds;
        json!({"high": high, "mean": mean, "stdev": (square_area / seconds - mean * mean).max(0.0).sqrt()})
    }
}

/// A request's part in its level. It is given up when the request ends, or its client leaves.
struct Ticket {
    level: Arc<Level>,
    seated: bool,
}

impl Ticket {
    fn take(level: Arc<Level>) -> Option<Self> {
        let mut counts = level.counts.lock();
        let demand = Some(counts.demand + 1).filter(|demand| *demand <= MAX_DEMAND)?;
        counts.set_demand(demand);
        drop(counts);
        Some(Self { level, seated: false })
    }

    async fn wait_for_a_seat(&mut self) {
        loop {
            // Made before the look, so that a seat freed in between is not missed.
            let freed = self.level.freed.notified();
            {
                let mut counts = self.level.counts.lock();
                // One request may always run, so that a level that has lent everything is never shut out.
                if self.level.exempt || counts.running < counts.limit.max(1) {
                    (counts.running, self.seated) = (counts.running + 1, true);
                    return;
                }
            }
            freed.await;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut counts = self.level.counts.lock();
        let demand = counts.demand - 1;
        counts.set_demand(demand);
        counts.running -= u64::from(self.seated);
        self.level.freed.notify_waiters();
    }
}

impl Gateway {
    /// Learns the pool's levels and limits.
    pub fn connect(server: &str, pool: &str, token: &str) -> anyhow::Result<Self> {
        let agent = ureq::Agent::config_builder()
            .proxy(None)
            .timeout_global(Some(std::time::Duration::from_secs(5)))
            .build()
            .into();
        let url = format!("http://{}/v1/pools/{pool}", server.trim_start_matches("http://"));
        let gateway = Self { agent, url, authorization: format!("Bearer {token}"), levels: Mutex::default() };
        gateway.refresh().with_context(|| format!("cannot read the pool {pool} from {server}"))?;
        Ok(gateway)
    }

    fn refresh(&self) -> anyhow::Result<Limits> {
        self.enforce(self.agent.get(&self.url).header("authorization", &self.authorization).call()?.into_body())
    }

    /// Ends a period: reports its demand, and enforces the limits that come back.
    pub fn report(&self) -> anyhow::Result<Limits> {
        let levels: BTreeMap<String, Value> =
            self.levels.lock().iter().map(|(name, level)| (name.clone(), level.counts.lock().end_period())).collect();
        let request = self.agent.post(format!("{}/samples", self.url)).header("authorization", &self.authorization);
        match request.send(json!({"levels": levels}).to_string()) {
            // A level has been removed from the pool.
            Err(ureq::Error::StatusCode(400)) => self.refresh(),
            sent => self.enforce(sent?.into_body()),
        }
    }

    fn enforce(&self, pool: ureq::Body) -> anyhow::Result<Limits> {
        let pool: Value = serde_json::from_reader(pool.into_reader())?;
        let limits: Limits = serde_json::from_value(pool["limits"].clone())?;
        let is_exempt = |name: &str| {
            pool["levels"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|level| level["name"] == name && level["exempt"] == true)
        };
        let mut levels = self.levels.lock();
        levels.retain(|name, level| limits.contains_key(name) && level.exempt == is_exempt(name));
        for (name, limit) in &limits {
            let counts = || Mutex::new(Counts { limit: 0, running: 0, demand: 0, period: Period::starting_with(0) });
            let level = levels
                .entry(name.clone())
                .or_insert_with(|| Arc::new(Level { exempt: is_exempt(name), counts: counts(), freed: Notify::new() }));
            level.counts.lock().limit = *limit;
            level.freed.notify_waiters();
        }
        Ok(limits)
    }

    /// Puts a backend behind the limits, and adds `/seats`, which shows each level's counts.
    pub fn guard(self: &Arc<Self>, backend: Router) -> Router {
        let status = Router::new().route("/seats", axum::routing::get(show)).with_state(self.clone());
        backend.layer(middleware::from_fn_with_state(self.clone(), admit)).merge(status)
    }
}

async fn show(State(gateway): State<Arc<Gateway>>) -> axum::Json<Value> {
    let counts = |level: &Level| {
        let Counts { limit, running, demand, .. } = *level.counts.lock();
        json!({"limit": limit, "running": running, "demand": demand})
    };
    axum::Json(gateway.levels.lock().iter().map(|(name, level)| (name.clone(), counts(level))).collect())
}

async fn admit(State(gateway): State<Arc<Gateway>>, request: Request, next: Next) -> Response {
    let name = request.headers().get(LEVEL_HEADER).and_then(|name| name.to_str().ok());
    let Some(level) = name.and_then(|name| gateway.levels.lock().get(name).cloned()) else {
        return (StatusCode::BAD_REQUEST, format!("name one of the pool's levels in {LEVEL_HEADER}\n")).into_response();
    };
    let Some(mut ticket) = Ticket::take(level) else { return StatusCode::TOO_MANY_REQUESTS.into_response() };
    ticket.wait_for_a_seat().await;
    next.run(request).await
}
