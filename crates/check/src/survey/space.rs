//! A set of addresses, kept as runs so that a /8 costs no more than a /24.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use seedbed_model::AddressRange;

/// The last address of each run, by its first. No two runs touch.
#[derive(Clone, Default)]
pub(super) struct Space(BTreeMap<u32, u32>);

impl Space {
    pub(super) fn insert(&mut self, range: AddressRange) {
        let (mut first, mut last) = (range.first().to_bits(), range.last().to_bits());
        while let Some((&start, &end)) = self.0.range(..=last.saturating_add(1)).next_back()
            && end.saturating_add(1) >= first
        {
            self.0.remove(&start);
            (first, last) = (first.min(start), last.max(end));
        }
        self.0.insert(first, last);
    }

    /// The parts of `range` that are not in the set, lowest first.
    pub(super) fn gaps(&self, range: AddressRange) -> impl Iterator<Item = AddressRange> + '_ {
        let mut next = Some(range.first().to_bits());
        std::iter::from_fn(move || {
            let first = match self.0.range(..=next?).next_back() {
                Some((_, &end)) if end >= next? => end.checked_add(1)?,
                _ => next?,
            };
            let before_next = self.0.range(first..).next().map_or(u32::MAX, |(start, _)| start - 1);
            next = before_next.checked_add(1);
            AddressRange::new(first.into(), range.last().min(before_next.into()))
        })
    }

    pub(super) fn is_clear_of(&self, range: AddressRange) -> bool {
        self.gaps(range).next() == Some(range)
    }
}

impl FromIterator<AddressRange> for Space {
    fn from_iter<I: IntoIterator<Item = AddressRange>>(ranges: I) -> Self {
        let mut space = Self::default();
        for range in ranges {
            space.insert(range);
        }
        space
    }
}

pub(super) fn single(address: Ipv4Addr) -> AddressRange {
    span_of(address.into())
}

/// Every address of a subnet, with its own and its broadcast address.
pub(crate) fn span_of(subnet: Ipv4Net) -> AddressRange {
    AddressRange::new(subnet.network(), subnet.broadcast()).expect("a subnet runs upwards")
}

/// What two ranges share.
pub(crate) fn within(one: AddressRange, other: AddressRange) -> Option<AddressRange> {
    AddressRange::new(one.first().max(other.first()), one.last().min(other.last()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranges(text: &str) -> Vec<AddressRange> {
        text.split_whitespace().map(|range| range.parse().unwrap()).collect()
    }

    #[test]
    fn gaps_lie_between_merged_runs_and_reach_both_ends() {
        let taken = "0.0.0.5-0.0.0.6 0.0.0.9-0.0.0.9 0.0.0.7-0.0.0.8 9.0.0.0-255.255.255.255";
        let space: Space = ranges(taken).into_iter().collect();
        let gaps: Vec<_> = space.gaps(span_of(Ipv4Net::default())).collect();
        assert_eq!(gaps, ranges("0.0.0.0-0.0.0.4 0.0.0.10-8.255.255.255"));
        assert_eq!(space.gaps(ranges("0.0.0.6-0.0.0.9")[0]).count(), 0);
    }
}
