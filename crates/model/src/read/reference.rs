//! Resolves names to what they name.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::sync::Arc;

use seedbed_source::{At, Diagnostic, Node, Span, suggest};
use serde_json::{Value, json};

use super::{Item, Read, Reader};

/// A use of a name: the thing named, and where the use stands.
#[derive(Debug)]
pub struct Ref<T> {
    pub target: Arc<Item<T>>,
    pub span: Span,
}

impl<T> Ref<T> {
    pub(crate) fn new(target: &Arc<Item<T>>, span: Span) -> Self {
        Self { target: target.clone(), span }
    }

    /// Whether it names this very item.
    pub fn is(&self, item: &Item<T>) -> bool {
        std::ptr::eq(&raw const *self.target, item)
    }
}

impl<T> Clone for Ref<T> {
    fn clone(&self) -> Self {
        Self::new(&self.target, self.span)
    }
}

impl<T> Deref for Ref<T> {
    type Target = Item<T>;

    fn deref(&self) -> &Item<T> {
        &self.target
    }
}

/// A kind of thing whose names are known throughout the file.
pub(crate) trait Declared: 'static {
    const NOUN: &'static str;
    /// The key under which they are declared.
    const PLACE: &'static str;
}

/// The names declared so far. Sections are read in an order that puts declarations before uses.
#[derive(Default)]
pub(crate) struct Scope {
    kinds: HashMap<TypeId, Names>,
}

#[derive(Default)]
struct Names {
    /// `None` stands for a declaration with a fault of its own, already reported.
    items: BTreeMap<Arc<str>, Option<Arc<dyn Any>>>,
    unreadable: bool,
}

impl Scope {
    pub(super) fn declare<T: 'static>(&mut self, name: &At<Arc<str>>, item: Option<Arc<Item<T>>>) {
        let item = item.map(|item| Arc::new(item) as Arc<dyn Any>);
        self.names::<T>().items.insert(name.value.clone(), item);
    }

    /// Silences every use of this kind, because its declarations could not be read at all.
    pub(super) fn give_up_on<T: 'static>(&mut self) {
        self.names::<T>().unreadable = true;
    }

    fn names<T: 'static>(&mut self) -> &mut Names {
        self.kinds.entry(TypeId::of::<T>()).or_default()
    }
}

impl Reader {
    /// Finds the `T` called `name`, or reports that there is none.
    pub(crate) fn resolve<T: Declared>(&mut self, name: &str, span: Span) -> Option<Ref<T>> {
        let full = self.is_full();
        let names = self.scope.names::<T>();
        if let Some(item) = names.items.get(name) {
            return Some(Ref::new(item.as_ref()?.downcast_ref()?, span));
        }
        if names.unreadable || full {
            return None;
        }
        let known: Vec<&str> = names.items.keys().map(|name| &**name).collect();
        let help = match known.as_slice() {
            [] => format!("declare it under `{}`", T::PLACE),
            known => suggest(name, known),
        };
        let message = format!("no {} is named `{name}`", T::NOUN);
        self.fail(Diagnostic::error("unknown-name", span, message).help(help))
    }

    /// Finds `name` among the parts of one thing, such as the NICs of a machine.
    pub(crate) fn resolve_part<T>(
        &mut self,
        owner: &At<crate::Name>,
        noun: &str,
        parts: &super::Named<T>,
        name: &At<crate::Name>,
    ) -> Option<Ref<T>> {
        if let Some(part) = parts.named(name.as_str()) {
            return Some(Ref::new(part, name.span));
        }
        let known = parts.iter().map(|part| part.name.as_str());
        let (owner, name) =
            (At::new(owner.as_str(), owner.span), At::new(name.as_str(), name.span));
        self.unknown_part("unknown-name", owner, noun, name, known)
    }

    /// Reports that `name` is none of the `known` parts of `owner`.
    pub(super) fn unknown_part<'a, T>(
        &mut self,
        rule: &'static str,
        owner: At<&str>,
        noun: &str,
        name: At<&str>,
        known: impl Iterator<Item = &'a str>,
    ) -> Option<T> {
        if self.is_full() {
            return None;
        }
        self.fail(
            Diagnostic::error(rule, name.span, format!("`{owner}` has no {noun} named `{name}`"))
                .related(owner.span, "declared here")
                .help(suggest(&name, &known.collect::<Vec<_>>())),
        )
    }
}

impl<T: Declared> Read for Ref<T> {
    fn read(node: &Node, _: Span, reader: &mut Reader) -> Option<Self> {
        if let Some(name) = node.text() {
            return reader.resolve(name.trim(), node.span);
        }
        let help = format!("name one entry of `{}`", T::PLACE);
        reader.unexpected(node, &format!("the name of one {}", T::NOUN), &help)
    }

    fn schema() -> Value {
        json!({ "type": ["string", "number"], "title": format!("a name from `{}`", T::PLACE) })
    }
}
