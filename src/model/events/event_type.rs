//! The types of event, without their data.

use crate::model::keywords;

keywords! {
    /// The type of an event, as its `type` field gives it.
    EventType {
        /// The log was created. This is always its first event.
        LogStarted,
        /// A daemon began to write to the log.
        DaemonStarted,
        /// From this event on, the log follows a newer version of the scheduling rules, with that version's defaults.
        RulesUpgraded,
        /// An object, such as a ClusterQueue, was created or changed.
        ObjectApplied,
        /// An object was deleted.
        ObjectDeleted,
        /// A workload was submitted, and waits for quota.
        WorkloadSubmitted,
        /// A workload's priority, or whether it is active, changed.
        WorkloadUpdated,
        /// A workload was given quota, and may run.
        WorkloadAdmitted,
        /// Quota was set aside for a workload, which is admitted once the present holders have stopped.
        QuotaClaimed,
        /// The quota that was set aside for a workload was given up.
        ClaimLapsed,
        /// A workload's owner reported that the workload has just saved its work.
        WorkloadCheckpointed,
        /// The number of a workload's pods changed.
        WorkloadResized,
        /// A workload was taken out of its queue's line, or put back.
        WorkloadWithheld,
        /// An admin boosted a workload.
        WorkloadBoosted,
        /// Somebody cancelled a workload.
        WorkloadCancelled,
        /// A workload's owner said where its command runs, or how that ended.
        CommandReported,
        /// Kueue said why a workload does not run yet.
        WaitReported,
        /// Kueue counts other requests for a workload than its pod templates show.
        RequestsReported,
        /// A workload was told to stop, to make room for another.
        WorkloadPreempted,
        /// A workload was told to stop, for a reason other than making room for another.
        WorkloadEvicted,
        /// A workload that was told to stop gave its quota back, and is pending again.
        WorkloadReleased,
        /// A workload ended for good.
        WorkloadFinished,
        /// Scheduling was left unfinished in some quota trees, and goes on in a later entry.
        SchedulingPaused,
        /// The mean usage and borrowing since the previous sample were measured.
        UsageSampled,
        /// A server reported how many seats each priority level of its concurrency pool wanted.
        DemandSampled,
        /// The priority levels of a concurrency pool were given their limits.
        LimitsSet,
        /// The record of a live cluster may be incomplete for a period that ends at this event.
        GapRecorded,
        /// The recorded cluster uses a feature that fairlog's rules do not cover.
        FeatureNotModelled,
        /// An access token was created.
        TokenCreated,
        /// An access token was revoked.
        TokenRevoked,
    }
}
