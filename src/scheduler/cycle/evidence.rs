//! The shares and costs that go into the log with each decision. Each function leaves the usage as it found it.

use crate::{
    model::{Figure, ShareChange, VictimEvidence, VictimRule},
    scheduler::{
        nomination::Nomination,
        preemption::{ProtectionWaiver, victim_work},
        view::TreeView,
    },
    state::{QuotaNodeId, ResourceVector, Share, ShareParts, TreeUsage},
};

fn figure(share: Share) -> Figure {
    Figure(share.value())
}

/// A quota node's share before and after it gains these resources, as that share counts against it (rule H6).
pub(super) fn share_gain(
    view: &TreeView<'_>,
    usage: &mut TreeUsage,
    node: QuotaNodeId,
    resources: &ResourceVector,
) -> ShareChange {
    let effective = |usage: &TreeUsage| {
        if usage.borrows(view.tree, node) {
            view.tree_state.share_parts(usage, node, view.policy.present)
        } else {
            ShareParts::default()
        }
    };
    let before = effective(usage);
    let after = usage.with(view.tree, resources, effective);
    ShareChange {
        node: view.tree[node].key.clone(),
        before: figure(before.share),
        after: figure(after.share),
        from_history: figure(after.from_history),
    }
}

/// For each victim, the shares just before it is taken out, and the work that it loses.
pub(super) fn of_victims(
    view: &TreeView<'_>,
    usage: &mut TreeUsage,
    nomination: &Nomination<'_>,
) -> Vec<VictimEvidence> {
    let TreeView { tree, tree_state, policy, now, .. } = *view;
    let need = nomination.need();
    let request = nomination.request(&need, ProtectionWaiver::None);
    let mut evidence = Vec::new();
    for victim in &nomination.victims {
        let candidate = victim.candidate;
        let (our_side, their_side) = tree.sides(nomination.queue, candidate.queue);
        let ours = share_gain(view, usage, our_side, &nomination.usage);
        let our_share = usage.with(tree, &need, |usage| view.effective_share(usage, our_side, policy.present));
        let before = tree_state.share_parts(usage, their_side, policy.present);
        usage.remove(tree, &candidate.resources);
        let kept = tree_state.share(usage, their_side, policy.present);
        let theirs = ShareChange {
            node: tree[their_side].key.clone(),
            before: figure(before.share),
            after: figure(kept),
            from_history: figure(before.from_history),
        };
        let shares_decided =
            matches!(victim.rule, VictimRule::LessThanOrEqualToFinalShare | VictimRule::LessThanInitialShare);
        let work = victim_work(
            view,
            candidate,
            request.cost(candidate, now),
            shares_decided.then(|| kept.ratio_to(our_share)),
        );
        evidence.push(VictimEvidence { rule: victim.rule, ours, theirs, work: Some(work) });
    }
    for victim in &nomination.victims {
        usage.add(tree, &victim.candidate.resources);
    }
    evidence
}
