//! The phases that a workload goes through, and how it ends.

use crate::model::keywords;

keywords! {
    /// Where a workload is in its life: waiting for quota (`Pending`), holding it (`Admitted`), told to give it up
    /// (`Stopping`), or ended (`Finished`).
    Phase {
        /// The workload waits for quota.
        Pending,
        /// The workload holds quota, and may run.
        Admitted,
        /// The workload was preempted or evicted. It holds its quota until it is released or its grace period ends.
        Stopping,
        /// The workload has ended for good.
        Finished,
    }
}

keywords! {
    /// How a workload ended.
    #[derive(Default)]
    Outcome {
        /// Its owner reported success.
        #[default]
        Succeeded,
        /// Its owner reported failure.
        Failed,
        /// It was deleted before it ended by itself.
        Deleted,
        /// Its owner did not renew its lease in time.
        LeaseExpired,
        /// It reached its run-time limit, and was stopped.
        TimedOut,
        /// Somebody cancelled it.
        Cancelled,
    }
}

keywords! {
    /// What becomes of a workload whose owner has not renewed its lease in time.
    #[derive(Default)]
    LeaseExpiry {
        /// It ends.
        #[default]
        Finish,
        /// It gives up its quota, and keeps its place in line for when its owner is back.
        Requeue,
    }
}
