//! The keywords with which events say why something happened.

use crate::model::keywords;

keywords! {
    /// Whether fairlog takes the decisions (`Scheduling`), or records those of another scheduler (`Observing`).
    #[derive(Default)]
    LogMode {
        /// fairlog takes the decisions.
        #[default]
        Scheduling,
        /// fairlog records the decisions of another scheduler.
        Observing,
    }
}

keywords! {
    /// Why a workload was told to give up its quota, other than to make room for another workload.
    EvictionReason {
        /// Its ClusterQueue has the stop policy `HoldAndDrain`.
        ClusterQueueStopped,
        /// Its LocalQueue has the stop policy `HoldAndDrain`.
        LocalQueueStopped,
        /// The workload was set to `active: false`.
        Deactivated,
        /// A reason that only Kueue has. The message of the log entry gives it.
        Other,
        /// The workload reached its run-time limit (rule T2).
        TimedOut,
        /// Somebody cancelled the workload.
        Cancelled,
        /// The workload's owner did not renew its lease in time.
        LeaseExpired,
        /// The workload's owner could not use the quota, or must start the job again.
        Requeued,
    }
}

keywords! {
    /// Why the recorder of a live cluster may have missed events.
    GapCause {
        /// The recorder had not yet started, and worked the period out from the objects that it found.
        FilledIn,
        /// The recorder was not running, or could not write.
        Downtime,
        /// The recorder had lost its watch on the cluster.
        Disconnected,
    }
}

keywords! {
    /// Why a stopping workload gave its quota back.
    ReleaseCause {
        /// Its owner reported that it had stopped.
        Owner,
        /// Its grace period ran out.
        GracePeriodEnded,
    }
}

keywords! {
    /// Why a workload's priority, or whether it is active, changed.
    UpdateCause {
        /// Somebody changed the workload itself.
        Owner,
        /// The workload's priority class got a new value.
        PriorityClassChanged,
    }
}

keywords! {
    /// Why the quota that was set aside for a workload was given up (rules K4 and K6).
    LapseReason {
        /// The workload can no longer be admitted by its queue, for example because either was stopped.
        NotQueued,
        /// The ClusterQueue no longer lists a flavor resource of the claim.
        FlavorRemoved,
        /// The claim no longer fits the quota.
        QuotaGone,
        /// A workload of higher priority in the same ClusterQueue took the claim over.
        Outranked,
        /// A claimed flavor is drained, and the workload would no longer end in time.
        FlavorDrained,
    }
}
