//! Limits how many requests of each priority level run at once, and measures each level's demand.
//!
//! A running request occupies one *seat*, as in Kubernetes' API Priority and Fairness.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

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
/// A level with this many requests, running and waiting, turns further ones away.
const MAX_DEMAND: u64 = 1000;
const DAEMON_TIMEOUT: Duration = Duration::from_secs(5);

/// The seats of each priority level, by its name.
pub type Limits = BTreeMap<String, u64>;

/// The client of one concurrency pool, and the local state of the pool's levels.
pub struct Gateway {
    agent: ureq::Agent,
    pool_url: String,
    authorization: String,
    levels: Mutex<BTreeMap<String, Arc<PriorityLevel>>>,
}

impl Gateway {
    /// Fetches the pool's levels and limits from the daemon.
    pub fn connect(server: &str, pool: &str, token: &str) -> anyhow::Result<Self> {
        let gateway = Self {
            agent: ureq::Agent::config_builder().proxy(None).timeout_global(Some(DAEMON_TIMEOUT)).build().into(),
            pool_url: format!("http://{}/v1/pools/{pool}", server.trim_start_matches("http://")),
            authorization: format!("Bearer {token}"),
            levels: Mutex::default(),
        };
        gateway.fetch_limits().with_context(|| format!("cannot read the pool {pool} from {server}"))?;
        Ok(gateway)
    }

    /// Ends a period: reports its demand, and enforces the limits that come back.
    pub fn report(&self) -> anyhow::Result<Limits> {
        let mut demands = BTreeMap::new();
        for (name, level) in self.levels.lock().iter() {
            demands.insert(name.clone(), level.seats.lock().end_period());
        }
        let url = format!("{}/samples", self.pool_url);
        let body = json!({"levels": demands}).to_string();
        match self.agent.post(url).header("authorization", &self.authorization).send(body) {
            // A level has been removed from the pool.
            Err(ureq::Error::StatusCode(400)) => self.fetch_limits(),
            response => self.enforce(response?.into_body()),
        }
    }

    /// Puts a backend behind the limits, and adds `/seats`, which shows each level's counts.
    pub fn guard(self: &Arc<Self>, backend: Router) -> Router {
        let status = Router::new().route("/seats", axum::routing::get(show_seats)).with_state(self.clone());
        backend.layer(middleware::from_fn_with_state(self.clone(), admit)).merge(status)
    }

    fn fetch_limits(&self) -> anyhow::Result<Limits> {
        let response = self.agent.get(&self.pool_url).header("authorization", &self.authorization).call()?;
        self.enforce(response.into_body())
    }

    /// Makes the local levels match a pool as the API shows it.
    fn enforce(&self, pool: ureq::Body) -> anyhow::Result<Limits> {
        let pool: Value = serde_json::from_reader(pool.into_reader())?;
        let limits: Limits = serde_json::from_value(pool["limits"].clone())?;
        let specs = pool["levels"].as_array().map_or(&[][..], Vec::as_slice);
        let is_exempt = |name: &str| specs.iter().any(|level| level["name"] == name && level["exempt"] == true);
        let mut levels = self.levels.lock();
        levels.retain(|name, level| limits.contains_key(name) && level.exempt == is_exempt(name));
        for (name, limit) in &limits {
            let level = levels.entry(name.clone()).or_insert_with(|| {
                Arc::new(PriorityLevel { exempt: is_exempt(name), seats: Mutex::default(), seat_freed: Notify::new() })
            });
            level.seats.lock().limit = *limit;
            level.seat_freed.notify_waiters();
        }
        Ok(limits)
    }
}

/// The middleware that holds a request back until its level has a free seat.
async fn admit(State(gateway): State<Arc<Gateway>>, request: Request, next: Next) -> Response {
    let name = request.headers().get(LEVEL_HEADER).and_then(|name| name.to_str().ok());
    let Some(level) = name.and_then(|name| gateway.levels.lock().get(name).cloned()) else {
        return (StatusCode::BAD_REQUEST, format!("name one of the pool's levels in {LEVEL_HEADER}\n")).into_response();
    };
    let Some(mut ticket) = Ticket::take(level) else { return StatusCode::TOO_MANY_REQUESTS.into_response() };
    ticket.wait_for_a_seat().await;
    next.run(request).await
}

async fn show_seats(State(gateway): State<Arc<Gateway>>) -> axum::Json<Value> {
    let counts = |level: &PriorityLevel| {
        let SeatCounts { limit, running, demand, .. } = *level.seats.lock();
        json!({"limit": limit, "running": running, "demand": demand})
    };
    axum::Json(gateway.levels.lock().iter().map(|(name, level)| (name.clone(), counts(level))).collect())
}

struct PriorityLevel {
    /// Whether the level's requests run whatever its limit.
    exempt: bool,
    seats: Mutex<SeatCounts>,
    seat_freed: Notify,
}

#[derive(Default)]
struct SeatCounts {
    limit: u64,
    running: u64,
    /// The requests that are running or waiting.
    demand: u64,
    period: DemandPeriod,
}

impl SeatCounts {
    fn set_demand(&mut self, demand: u64) {
        self.period.extend_to_now(self.demand);
        self.period.high = self.period.high.max(demand);
        self.demand = demand;
    }

    /// Begins a new period, and returns the old one's demand as the API takes it.
    fn end_period(&mut self) -> Value {
        self.period.extend_to_now(self.demand);
        let next = DemandPeriod { high: self.demand, ..DemandPeriod::default() };
        std::mem::replace(&mut self.period, next).to_sample()
    }
}

/// A level's demand since the last report, integrated over time.
struct DemandPeriod {
    began: Instant,
    /// The moment up to which the integrals reach.
    until: Instant,
    high: u64,
    integral: f64,
    integral_of_squares: f64,
}

impl Default for DemandPeriod {
    fn default() -> Self {
        let now = Instant::now();
        Self { began: now, until: now, high: 0, integral: 0.0, integral_of_squares: 0.0 }
    }
}

impl DemandPeriod {
    /// Adds the time since the last call, throughout which the demand was `demand`.
    fn extend_to_now(&mut self, demand: u64) {
        let now = Instant::now();
        let seconds = (now - self.until).as_secs_f64();
        self.integral += demand as f64 * seconds;
        self.integral_of_squares += (demand as f64).powi(2) * seconds;
        self.until = now;
    }

    fn to_sample(&self) -> Value {
        let seconds = (self.until - self.began).as_secs_f64().max(f64::MIN_POSITIVE);
        let mean = self.integral / seconds;
        let variance = (self.integral_of_squares / seconds - mean * mean).max(0.0);
        json!({"high": self.high, "mean": mean, "stdev": variance.sqrt()})
    }
}

/// Counts one request in its level's demand, until the request ends or its client leaves.
struct Ticket {
    level: Arc<PriorityLevel>,
    has_seat: bool,
}

impl Ticket {
    /// `None` if the level has too many requests already.
    fn take(level: Arc<PriorityLevel>) -> Option<Self> {
        let mut seats = level.seats.lock();
        if seats.demand >= MAX_DEMAND {
            return None;
        }
        let demand = seats.demand + 1;
        seats.set_demand(demand);
        drop(seats);
        Some(Self { level, has_seat: false })
    }

    async fn wait_for_a_seat(&mut self) {
        loop {
            // Subscribe before trying, so that a seat that is freed in between is not missed.
            let seat_freed = self.level.seat_freed.notified();
            {
                let mut seats = self.level.seats.lock();
                // One request may always run, so that a level that has lent everything is never shut out.
                if self.level.exempt || seats.running < seats.limit.max(1) {
                    seats.running += 1;
                    self.has_seat = true;
                    return;
                }
            }
            seat_freed.await;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut seats = self.level.seats.lock();
        let demand = seats.demand - 1;
        seats.set_demand(demand);
        if self.has_seat {
            seats.running -= 1;
        }
        self.level.seat_freed.notify_waiters();
    }
}
