//! All the objects that were given, indexed for references and conflicts.

use std::collections::HashMap;

use seedbed_source::Span;

use crate::HarvesterVersion;
use crate::object::{Kind, Object};
use crate::rules::{Holding, holdings};
use crate::value::Value;

pub(crate) struct Cluster<'a> {
    pub version: HarvesterVersion,
    by_kind: HashMap<Kind, Vec<&'a Object>>,
    by_name: HashMap<(Kind, &'a str), Vec<&'a Object>>,
    holders: HashMap<Holding, Vec<(&'a Object, Span)>>,
}

impl<'a> Cluster<'a> {
    pub(crate) fn new(
        version: HarvesterVersion,
        objects: impl Iterator<Item = &'a Object>,
    ) -> Self {
        let (by_kind, by_name, holders) = Default::default();
        let mut cluster = Self { version, by_kind, by_name, holders };
        for object in objects {
            cluster.by_kind.entry(object.kind).or_default().push(object);
            cluster.by_name.entry((object.kind, object.name())).or_default().push(object);
        }
        for vm in cluster.all(Kind::Vm).to_vec() {
            for (holding, span) in holdings(vm, &cluster) {
                cluster.holders.entry(holding).or_default().push((vm, span));
            }
        }
        cluster
    }

    pub(crate) fn all(&self, kind: Kind) -> &[&'a Object] {
        self.by_kind.get(&kind).map_or(&[], Vec::as_slice)
    }

    /// The other objects of its kind that were given before this one.
    pub(crate) fn before(&self, object: &Object) -> impl Iterator<Item = &'a Object> {
        let all = self.all(object.kind).iter().copied();
        all.take_while(|other| !std::ptr::eq(*other, object)).filter(|other| !other.is_same(object))
    }

    /// The objects of one name, in any namespace.
    pub(crate) fn named<'s>(&'s self, kind: Kind, name: &'s str) -> &'s [&'s Object] {
        let by_name: &HashMap<(Kind, &str), Vec<&Object>> = &self.by_name;
        by_name.get(&(kind, name)).map_or(&[], Vec::as_slice)
    }

    /// The object of a name. A namespace that was left out may turn out to be any.
    pub(crate) fn find<'s>(
        &'s self,
        kind: Kind,
        namespace: &str,
        name: &'s str,
    ) -> Option<&'s Object> {
        let mut named = self.named(kind, name).iter().copied();
        let exact = named.clone().find(|object| object.namespace == namespace);
        exact.or_else(|| named.find(|object| namespace.is_empty() || object.namespace.is_empty()))
    }

    /// The object that `name` or `namespace/name` means when `from` says it.
    pub(crate) fn resolve<'s>(
        &'s self,
        kind: Kind,
        from: &Object,
        reference: Value<'s>,
    ) -> Option<&'s Object> {
        let text = reference.text()?;
        let (namespace, name) = text.split_once('/').unwrap_or((&from.namespace, text));
        self.find(kind, namespace, name)
    }

    /// The VMs that hold something, in the order given.
    pub(crate) fn holders(&self, holding: &Holding) -> &[(&'a Object, Span)] {
        self.holders.get(holding).map_or(&[], Vec::as_slice)
    }
}
