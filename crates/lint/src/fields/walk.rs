//! Walks a document and its table together.

use std::ops::RangeInclusive;

use seedbed_source::{At, Diagnostic, Kind, closest, suggest};

use super::rules::{
    CONFLICTING_FIELDS, EMPTY_FIELD, IGNORED_FIELD, INVALID_FIELD, MISSING_FIELD, MISSPELT_FIELD,
    UNKNOWN_FIELD, WRONG_TYPE,
};
use super::shape::{Group, Need, Record, Shape};
use super::{Reader, advice};
use crate::scalar::Scalar;
use crate::value::Value;
use crate::{HarvesterVersion, format};

pub(super) struct Walk<'a> {
    pub reader: Reader,
    pub version: HarvesterVersion,
    pub table: &'a str,
    /// Whether required fields may be left out.
    pub patch: bool,
    /// Whether messages must not repeat values.
    pub secret: bool,
    pub out: &'a mut Vec<Diagnostic>,
}

/// Where the walk is.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// Such as `spec.disks[0].name`; empty at the top.
    path: &'a str,
    /// The last key of the path, or else the table's name.
    key: &'a str,
    /// Whether the installer turns any scalar here into text.
    coerced: bool,
}

impl Place<'_> {
    fn join(self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    /// The end of the path, for a message.
    fn name(self) -> String {
        match self.path.rmatch_indices('.').nth(1) {
            _ if self.path.is_empty() => format!("the {}", self.key),
            Some((dot, _)) if self.key.find('.').is_none() => {
                format!("`{}`", &self.path[dot + 1..])
            }
            _ => format!("`{}`", self.path),
        }
    }
}

impl Walk<'_> {
    pub(super) fn start(mut self, root: Value<'_>) {
        if let Some(shape) = Shape::named(self.table) {
            self.value(root, shape, Place { path: "", key: self.table, coerced: false });
        }
    }

    fn value(&mut self, value: Value<'_>, shape: &'static Shape, place: Place<'_>) {
        let Some(node) = value.node().filter(|_| !value.is_placeholder()) else { return };
        let coerced = self.reader == Reader::Installer;
        match (shape.resolved(), &node.kind) {
            (Shape::Any, _) => {}
            (Shape::Record(record), Kind::Mapping(_)) => self.record(value, record, place),
            (Shape::Map(element), Kind::Mapping(_)) => {
                for (key, item) in value.entries() {
                    self.value(
                        item,
                        element,
                        Place { path: &place.join(&key), key: &key, coerced },
                    );
                }
            }
            (Shape::List(element), Kind::List(_)) => {
                for (index, item) in value.items().enumerate() {
                    let path = format!("{}[{index}]", place.path);
                    let place = Place { path: &path, coerced, ..place };
                    if !item.exists() && self.reader == Reader::Schema {
                        self.wrong_type(item, element.resolved(), place);
                    }
                    self.value(item, element, place);
                }
            }
            (shape, Kind::Scalar { text, quoted }) => {
                let scalar = match self.reader {
                    _ if *quoted => Scalar::Text,
                    Reader::Installer => Scalar::in_install_config(text),
                    _ => Scalar::in_manifest(text),
                };
                self.scalar(value, text, scalar, shape, place);
            }
            (shape, _) => self.wrong_type(value, shape, place),
        }
    }

    fn scalar(
        &mut self,
        value: Value<'_>,
        text: &str,
        scalar: Scalar,
        shape: &'static Shape,
        place: Place<'_>,
    ) {
        let installer = self.reader == Reader::Installer;
        let is_text = scalar == Scalar::Text || place.coerced;
        match (shape, scalar) {
            (Shape::Text, _) if is_text => {}
            (Shape::Formatted(format), _) if is_text => {
                if !text.is_empty() && !(format.accepts)(text) {
                    self.invalid(value, place, format.wanted, advice::reformat(text, format));
                }
            }
            (Shape::Choice { words, any_case }, _) if is_text => {
                let same =
                    |word: &&str| *word == text || *any_case && word.eq_ignore_ascii_case(text);
                let unset = installer && text.is_empty();
                if !unset && !words.iter().any(same) {
                    let words: Vec<_> = words.iter().copied().filter(|w| !w.is_empty()).collect();
                    self.invalid(value, place, &advice::wanted(shape), suggest(text, &words));
                }
            }
            (Shape::Bool, Scalar::Bool(_))
            | (Shape::Quantity | Shape::Port, Scalar::Integer(_))
            | (Shape::Port, Scalar::Text) => {}
            (Shape::Bool, _) if installer => self.installer_switch(value, text, place),
            (Shape::Integer(range), Scalar::Integer(number)) => {
                self.in_range(value, number, range, place);
            }
            (Shape::Integer(range), Scalar::Text) if installer => match text.parse() {
                Ok(number) => self.in_range(value, number, range, place),
                Err(_) => self.wrong_type(value, shape, place),
            },
            (Shape::Quantity, Scalar::Fraction) if self.reader != Reader::Schema => {}
            (Shape::Quantity, Scalar::Text) => {
                if format::quantity(text).is_none() {
                    self.invalid(value, place, "a quantity", advice::requantify(text));
                }
            }
            _ => self.wrong_type(value, shape, place),
        }
    }

    fn record(&mut self, value: Value<'_>, record: &'static Record, place: Place<'_>) {
        let version = self.version;
        let fields =
            || record.fields.iter().filter(|field| version.has_field(place.key, field.name));
        // A misspelt field is one fault, not an unknown field and a missing one.
        let mut meant = Vec::new();
        for (key, child) in value.entries() {
            let path = place.join(&key);
            let inner = Place { path: &path, key: &key, coerced: false };
            match fields().find(|field| field.name == key.value) {
                Some(field) if child.exists() => self.value(child, &field.shape, inner),
                Some(field) if field.need == Need::Optional => self.empty(key, inner),
                Some(_) => {}
                // Kustomize's directives, such as `$patch`.
                None if self.patch && key.starts_with('$') => {}
                None => {
                    let absent = fields().map(|field| field.name);
                    let near = closest(&key, absent.filter(|name| !value.key(name).exists()));
                    meant.extend(near);
                    self.unknown(key, near, record, place);
                }
            }
        }
        for field in fields().filter(|field| !self.patch && !meant.contains(&field.name)) {
            let child = value.key(field.name);
            let state = match field.need {
                Need::Present | Need::Filled if !child.exists() => "is missing from",
                Need::Filled if !child.is_filled() => "is empty in",
                _ => continue,
            };
            let message = format!("`{}` {state} {}", field.name, place.name());
            let help =
                format!("set `{}` to {}", field.name, advice::wanted(field.shape.resolved()));
            self.out.push(MISSING_FIELD.at(child.span, message).note(self.refusal()).help(help));
        }
        for group in &record.groups {
            let excused = self.patch || group.names.iter().any(|name| meant.contains(name));
            self.group(value, group, excused, place);
        }
    }

    fn group(&mut self, value: Value<'_>, group: &Group, excused: bool, place: Place<'_>) {
        let mut given =
            value.entries().filter(|(key, child)| group.names.contains(key) && child.is_filled());
        match (given.next(), given.next()) {
            (Some((first, _)), Some((second, _))) => self.out.push(
                CONFLICTING_FIELDS
                    .at(second.span, format!("`{second}` cannot be given together with `{first}`"))
                    .related(first.span, "given here")
                    .note(self.refusal())
                    .help("remove one of the two"),
            ),
            (None, _) if group.required && !excused => {
                let names = group.names.join("`, `");
                self.out.push(
                    MISSING_FIELD
                        .at(value.span, format!("{} needs one of `{names}`", place.name()))
                        .note(self.refusal())
                        .help(format!("add one, such as `{}`", group.names[0])),
                );
            }
            _ => {}
        }
    }

    fn unknown(&mut self, key: At<&str>, near: Option<&str>, record: &Record, place: Place<'_>) {
        let names: Vec<_> = record.fields.iter().map(|field| field.name).collect();
        let other_release = names.contains(&key.value);
        let ignored = "it is ignored without a word";
        let (rule, note) = match self.reader {
            Reader::Json if record.open && near.is_none() && !other_release => return,
            Reader::Installer if near.is_some() => (&MISSPELT_FIELD, ignored),
            Reader::Installer | Reader::Json => (&IGNORED_FIELD, ignored),
            _ if record.open => (&IGNORED_FIELD, ignored),
            Reader::StrictJson => (&UNKNOWN_FIELD, self.refusal()),
            Reader::Schema | Reader::BuiltIn => {
                (&UNKNOWN_FIELD, "kubectl refuses the object, and laxer tools drop the field")
            }
        };
        let help = if other_release {
            format!("Harvester {} lacks it; remove it, or check for another release", self.version)
        } else {
            advice::unknown_field(self.table, place.key, &key, near, &names)
        };
        let message = format!("{} has no field `{key}`", place.name());
        self.out.push(rule.at(key.span, message).note(note).help(help));
    }

    fn empty(&mut self, key: At<&str>, place: Place<'_>) {
        let nullable = place.path.contains("metadata") || key.value == "status";
        if self.reader == Reader::Schema && !self.patch && !nullable {
            self.out.push(
                EMPTY_FIELD
                    .at(key.span, format!("{} has no value", place.name()))
                    .note("server-side apply refuses it, and `kubectl create` drops the field")
                    .help("remove the line or give it a value; an empty mapping is `{}`"),
            );
        }
    }

    /// The installer takes any word for a switch, and reads those that it does not know as off.
    fn installer_switch(&mut self, value: Value<'_>, text: &str, place: Place<'_>) {
        let known = ["true", "t", "yes", "y", "false", "f", "no", "n", "off", "0", ""];
        if !known.contains(&text.to_lowercase().as_str()) {
            let message = format!("the installer reads {} as false", value.describe());
            let note = format!("{} stays off", place.name());
            self.out.push(IGNORED_FIELD.at(value.span, message).note(note).help("write `true`"));
        }
    }

    fn in_range(
        &mut self,
        value: Value<'_>,
        number: i64,
        range: &RangeInclusive<i64>,
        place: Place<'_>,
    ) {
        if !range.contains(&number) {
            let nearest = number.clamp(*range.start(), *range.end());
            let help = format!("the nearest that is allowed is {nearest}");
            self.invalid(value, place, &advice::range(range), help);
        }
    }

    fn invalid(&mut self, value: Value<'_>, place: Place<'_>, wanted: &str, help: String) {
        let message = format!("{} must be {wanted}{}", place.name(), self.found(value, place));
        self.out.push(INVALID_FIELD.at(value.span, message).note(self.refusal()).help(help));
    }

    fn wrong_type(&mut self, value: Value<'_>, shape: &Shape, place: Place<'_>) {
        let (wanted, found) = (advice::wanted(shape), self.found(value, place));
        let message = format!("{} must be {wanted}{found}", place.name());
        let help = advice::retype(value, shape);
        self.out.push(WRONG_TYPE.at(value.span, message).note(self.refusal()).help(help));
    }

    fn found(&self, value: Value<'_>, place: Place<'_>) -> String {
        if self.secret || matches!(place.key, "token" | "password" | "secretAccessKey") {
            return String::new();
        }
        format!(", found {}", advice::found(value))
    }

    fn refusal(&self) -> &'static str {
        match self.reader {
            Reader::Installer => "the installer stops",
            _ => "Harvester refuses the object",
        }
    }
}
