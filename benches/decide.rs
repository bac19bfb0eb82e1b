//! How long one submission or finish takes to decide, with 1,000 queues in one tree and 100,000 pending workloads.
//!
//! `cargo bench --bench decide [-- QUEUES]`

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use fairlog::{
    engine::{Command, Engine, Origin},
    model::{LocalName, Millis, Phase, PodSet, ResourceName, Submission, Time, WorkloadKey, read::read_manifests},
    state::State,
};
use uuid::Uuid;

const PENDING_PER_QUEUE: usize = 100;
const ROUNDS: usize = 500;
const POLICIES: [(&str, &str); 3] = [
    ("classical", "{}"),
    ("Borrowing", "{fairSharing: {}}"),
    ("HistoricalBorrowing", "{fairSharing: {strategy: HistoricalBorrowing, minAdmitDuration: 30m}}"),
];

fn manifests(queues: usize, policy: &str) -> String {
    let kueue = "---\napiVersion: kueue.x-k8s.io/v1beta2";
    let quota = |gpus: usize| {
        format!(
            "[{{coveredResources: [gpu], flavors: [{{name: f, resources: [{{name: gpu, nominalQuota: {gpus}}}]}}]}}]"
        )
    };
    let mut text = format!("apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n<<: {policy}\n");
    text += &format!("{kueue}\nkind: ResourceFlavor\nmetadata: {{name: f}}\n");
    text +=
        &format!("{kueue}\nkind: Cohort\nmetadata: {{name: all}}\nspec: {{resourceGroups: {}}}\n", quota(8 * queues));
    for queue in 0..queues {
        let spec = format!(
            "cohortName: all, namespaceSelector: {{}}, preemption: {{reclaimWithinCohort: Any}}, resourceGroups: {}",
            quota(8)
        );
        text += &format!("{kueue}\nkind: ClusterQueue\nmetadata: {{name: q{queue}}}\nspec: {{{spec}}}\n");
        text += &format!("{kueue}\nkind: LocalQueue\nmetadata: {{name: q{queue}}}\nspec: {{clusterQueue: q{queue}}}\n");
    }
    text
}

fn submission(n: usize, queues: usize, rng: &mut fastrand::Rng) -> Command {
    let pod_set = PodSet::simple(1, vec![(ResourceName::trusted("gpu"), [1, 1, 2, 4][rng.usize(..4)])]);
    let (key, queue) = (WorkloadKey::trusted(format!("default/w{n}")), LocalName::trusted(format!("q{}", n % queues)));
    let plain = Submission::plain(key, Uuid::from_u128(n as u128), queue, [pod_set].into());
    Command::Submit(Arc::new(Submission { grace_period: Some(Millis::ZERO), ..plain }))
}

fn percentiles(mut times: Vec<Duration>) -> String {
    times.sort();
    format!("median {:>9.3?}, p99 {:>9.3?}", times[times.len() / 2], times[times.len() * 99 / 100])
}

fn main() -> anyhow::Result<()> {
    let queues = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(1000);
    for (name, policy) in POLICIES {
        let (mut engine, mut rng, origin) =
            (Engine::new(State::default()), fastrand::Rng::with_seed(1), Origin::new("bench"));
        let backlog = queues * (PENDING_PER_QUEUE + 8);
        let mut commands = vec![Command::apply(read_manifests(&manifests(queues, policy))?.value.into_objects())];
        commands.extend((0..backlog).map(|n| submission(n, queues, &mut rng)));
        let began = Instant::now();
        engine.decide(Time(0), &origin, commands);
        let filling = began.elapsed();

        let (mut submissions, mut finishes) = (Vec::new(), Vec::new());
        for round in 0..ROUNDS {
            let running: Vec<_> =
                engine.state().workloads().iter().filter(|workload| workload.phase() == Phase::Admitted).collect();
            let finish = Command::finish(running[rng.usize(..running.len())].key().clone());
            let now = Time(0) + Millis::SECOND.times(round as i64);
            for (times, command) in
                [(&mut submissions, submission(backlog + round, queues, &mut rng)), (&mut finishes, finish)]
            {
                let began = Instant::now();
                engine.decide(now, &origin, vec![command]);
                times.push(began.elapsed());
            }
        }
        println!(
            "{name:<20} filling {filling:>8.2?}; submission: {}; finish: {}",
            percentiles(submissions),
            percentiles(finishes)
        );
    }
    Ok(())
}
