//! The shares that go into the log with each decision.

use super::{
    judge::Judge,
    nomination::Nomination,
    order::{Match, Tournament},
};
use crate::{
    model::{Figure, Rival, ShareChange, VictimEvidence},
    state::{Charge, NodeId, ShareParts},
};

impl Judge<'_> {
    fn parts(&self, node: NodeId) -> (Figure, Figure) {
        let ShareParts { share, from_history, .. } = self.book.share_parts(&self.scratch, node, self.policy.present);
        (Figure(share.value()), Figure(from_history.value()))
    }

    /// A node's share without and with a newcomer, as it counts against the node (rule H6).
    pub fn gaining(&mut self, node: NodeId, charge: &Charge) -> ShareChange {
        let standing = |judge: &mut Self| {
            if judge.scratch.borrows(judge.tree, node) { judge.parts(node) } else { Default::default() }
        };
        let ((before, _), (after, from_history)) = (standing(self), self.with(charge, standing));
        ShareChange { node: self.tree[node].key.clone(), before, after, from_history }
    }

    fn losing(&mut self, node: NodeId, charge: &Charge) -> ShareChange {
        let ((before, from_history), (after, _)) = (self.parts(node), self.without(charge, |judge| judge.parts(node)));
        ShareChange { node: self.tree[node].key.clone(), before, after, from_history }
    }

    /// The two sides of the last contest that a head won, at its turn.
    pub fn contest_evidence(
        &mut self,
        nomination: &Nomination<'_>,
        last_match: Option<Match>,
        tournament: &Tournament<'_>,
    ) -> (ShareChange, Option<Rival>) {
        let ours = self.gaining(last_match.map_or(nomination.queue, |met| met.ours), &nomination.usage);
        let rival = last_match.and_then(|met| {
            let rival = &tournament.head(met.their_queue)?.nomination;
            Some(Rival { workload: rival.workload.key().clone(), share: self.gaining(met.theirs, &rival.usage) })
        });
        (ours, rival)
    }

    /// For each victim, the shares just before it is taken out. The scratch usage must be that of the nomination.
    pub fn victim_evidence(&mut self, nomination: &Nomination<'_>) -> Vec<VictimEvidence> {
        let tree = self.tree;
        let evidence = nomination.victims.iter().map(|victim| {
            let (ours, theirs) = tree.sides(nomination.queue, victim.candidate.queue);
            let ours = self.gaining(ours, &nomination.usage);
            let theirs = self.losing(theirs, &victim.candidate.charge);
            self.scratch.remove(tree, &victim.candidate.charge);
            VictimEvidence { rule: victim.rule, ours, theirs }
        });
        let evidence = evidence.collect();
        nomination.victims.iter().for_each(|victim| self.scratch.add(tree, &victim.candidate.charge));
        evidence
    }
}
