//! Decides whether demands fit on nodes.
//!
//! This is bin packing, so the answer comes from two quick ways of placing, largest first. What
//! neither can place, Kubernetes and Longhorn will not place either: they take things as they come.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

/// The group that holds every node.
pub(crate) const EVERY_NODE: usize = 0;

pub(crate) struct Placement {
    pub(crate) room: Vec<u64>,
    pub(crate) demands: Vec<Demand>,
    groups: Vec<Vec<usize>>,
    group_numbers: HashMap<Vec<usize>, usize>,
}

/// `count` things of one size, each with `copies` on different nodes of the group `among`.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub(crate) size: u64,
    pub(crate) count: u16,
    pub(crate) copies: usize,
    pub(crate) among: usize,
}

impl Demand {
    pub(crate) fn total(&self) -> u128 {
        u128::from(self.size) * u128::from(self.count) * self.copies as u128
    }
}

#[derive(Clone, Copy)]
enum Strategy {
    /// On the emptiest nodes, as the schedulers do.
    Spread,
    /// On the fullest nodes that have room.
    Tight,
}

impl Placement {
    pub(super) fn new(room: Vec<u64>) -> Self {
        let every_node = (0..room.len()).collect();
        let mut placement =
            Self { room, demands: Vec::new(), groups: Vec::new(), group_numbers: HashMap::new() };
        placement.group(every_node);
        placement
    }

    /// The number by which demands name these nodes.
    pub(super) fn group(&mut self, nodes: Vec<usize>) -> usize {
        *self.group_numbers.entry(nodes).or_insert_with_key(|nodes| {
            self.groups.push(nodes.clone());
            self.groups.len() - 1
        })
    }

    pub(crate) fn nodes(&self, group: usize) -> &[usize] {
        &self.groups[group]
    }

    /// Each group's nodes, roomiest first.
    pub(crate) fn ranked(&self) -> Vec<Vec<usize>> {
        let mut groups = self.groups.clone();
        for nodes in &mut groups {
            nodes.sort_by_key(|&node| Reverse(self.room[node]));
        }
        groups
    }

    /// The nodes, in sets that may hold the same things. Each set, and the list of them, starts
    /// with the node that is missed most: whatever fits without one fits without a later one.
    pub(crate) fn peers(&self) -> Vec<Vec<usize>> {
        let mut shared = vec![Vec::new(); self.room.len()];
        for (group, nodes) in self.groups.iter().enumerate().filter(|(_, nodes)| nodes.len() > 1) {
            for &node in nodes {
                shared[node].push(group);
            }
        }
        // What is tied to a node is lost with it, and asks nothing of the rest.
        let mut open = self.room.clone();
        for demand in &self.demands {
            if let &[node] = self.nodes(demand.among) {
                let tied = demand.size.saturating_mul(demand.count.into());
                open[node] = open[node].saturating_sub(tied);
            }
        }
        let mut nodes: Vec<_> = (0..open.len()).collect();
        nodes.sort_by_key(|&node| (&shared[node], Reverse(open[node])));
        let sets = nodes.chunk_by(|&one, &other| shared[one] == shared[other]);
        let mut sets: Vec<_> = sets.map(<[_]>::to_vec).collect();
        sets.sort_by_key(|set| Reverse(open[set[0]]));
        sets
    }

    /// The nodes without any one of which the rest is not enough.
    pub(crate) fn indispensable(&self) -> impl Iterator<Item = usize> {
        let is_missed = |node: &usize| !self.fits(Some(*node));
        let missed = self.peers().into_iter().filter(move |set| is_missed(&set[0]));
        missed.flat_map(move |set| set[..set.partition_point(is_missed)].to_vec())
    }

    /// Whether everything fits without the `lost` node. Copies that then have no node of their own
    /// to go to are not asked for.
    pub(crate) fn fits(&self, lost: Option<usize>) -> bool {
        self.left(&self.room, lost).is_some()
    }

    /// What each node is asked for. What does not fit is spread as if it did.
    pub(crate) fn shares(&self) -> Vec<u64> {
        let boundless = self.room.iter().map(|room| room + u64::MAX / 2).collect();
        let taken = [&self.room, &boundless].into_iter().find_map(|room| {
            Some(room.iter().zip(self.left(room, None)?).map(|(all, left)| all - left).collect())
        });
        taken.unwrap_or(boundless)
    }

    /// What is left of `room` once everything is placed, if it can be.
    fn left(&self, room: &[u64], lost: Option<usize>) -> Option<Vec<u64>> {
        let mut demands: Vec<_> = self.demands.iter().filter(|demand| demand.count > 0).collect();
        // What has fewest nodes to choose from goes first.
        demands.sort_by_key(|d| (self.nodes(d.among).len(), d.among, Reverse(d.size)));
        [Strategy::Spread, Strategy::Tight].into_iter().find_map(|strategy| {
            let mut room = room.to_vec();
            let fits = demands.chunk_by(|one, other| one.among == other.among).all(|demands| {
                let nodes = self.nodes(demands[0].among).iter().filter(|&&node| Some(node) != lost);
                let mut free = nodes.map(|&node| (room[node], node)).collect();
                let placed = demands.iter().all(|demand| place(demand, &mut free, strategy));
                for (left, node) in free {
                    room[node] = left;
                }
                placed
            });
            fits.then_some(room)
        })
    }
}

/// `free` holds each node's room and its position.
fn place(demand: &Demand, free: &mut BTreeSet<(u64, usize)>, strategy: Strategy) -> bool {
    let copies = demand.copies.min(free.len());
    let mut chosen = Vec::with_capacity(copies);
    (0..demand.count).all(|_| {
        let roomy = free.range((demand.size, 0)..);
        match strategy {
            Strategy::Spread => chosen.extend(roomy.rev().take(copies)),
            Strategy::Tight => chosen.extend(roomy.take(copies)),
        }
        let placed = chosen.len() == copies;
        for entry in &chosen {
            free.remove(entry);
        }
        free.extend(chosen.drain(..).map(|(room, node)| (room - demand.size, node)));
        placed
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placement(room: &[u64], sizes: &[u64], copies: usize) -> Placement {
        let mut placement = Placement::new(room.to_vec());
        let demand = |&size| Demand { size, count: 1, copies, among: EVERY_NODE };
        placement.demands = sizes.iter().map(demand).collect();
        placement
    }

    #[test]
    fn a_sum_that_fits_is_not_enough() {
        assert!(!placement(&[10, 10], &[6, 6, 6], 1).fits(None));
        assert!(!placement(&[100, 100, 5], &[6], 3).fits(None));
    }

    #[test]
    fn each_strategy_places_what_the_other_cannot() {
        assert!(placement(&[6, 6], &[3, 3, 2, 2, 2], 1).fits(None));
        assert!(placement(&[2, 2, 2], &[1, 1, 1], 2).fits(None));
    }

    #[test]
    fn shares_add_up_whether_or_not_they_fit() {
        assert_eq!(placement(&[6, 6], &[3, 3, 2, 2, 2], 1).shares(), [6, 6]);
        assert_eq!(placement(&[10, 10], &[6, 6, 6], 1).shares(), [6, 12]);
    }

    #[test]
    fn a_lost_node_takes_its_copy_with_it() {
        assert!(placement(&[6, 6, 6], &[6], 3).fits(Some(0)));
        assert!(placement(&[5, 6, 6], &[6], 2).indispensable().eq([1, 2]));
    }
}
