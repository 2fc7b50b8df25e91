//! The field tables, and the notation that they are written in.
//!
//! A table is a series of `Name = shape`. A shape is one of:
//!
//! | Notation | Means |
//! |---|---|
//! | `{ a b:int }` | A record. A field with no shape is text. `...` lets other fields through. |
//! | `a!`, `a!!` | The schema requires the field; something else needs it, and not empty. |
//! | `(a b)`, `(a b)!` | At most one of these fields; exactly one. |
//! | `[shape]`, `map[shape]` | A list; a mapping with any keys. |
//! | `<a\|b>`, `~<a\|b>` | One of these words; the same in any case. |
//! | `int`, `1..`, `1..9` | A whole number. |
//! | `text`, `bool`, `quantity`, `port`, `any` | A `port` is a number or a name. |
//! | Any other word | A [`Format`] of text, or another entry of the tables. |

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use crate::format::Format;

static TABLES: LazyLock<HashMap<&str, Shape>> = LazyLock::new(|| {
    let mut shapes = HashMap::new();
    for table in [
        include_str!("tables/kubernetes.txt"),
        include_str!("tables/kubevirt.txt"),
        include_str!("tables/harvester.txt"),
        include_str!("tables/installer.txt"),
    ] {
        let mut parser = Parser { rest: table };
        while !parser.at_end() {
            let name = parser.word();
            parser.expect("=");
            assert!(shapes.insert(name, parser.shape()).is_none(), "{name} is defined twice");
        }
    }
    shapes
});

/// What a value must look like.
#[derive(Debug)]
pub(crate) enum Shape {
    Any,
    Text,
    Formatted(&'static Format),
    Choice { words: Vec<&'static str>, any_case: bool },
    Bool,
    Integer(RangeInclusive<i64>),
    Quantity,
    Port,
    List(Box<Shape>),
    Map(Box<Shape>),
    Record(Record),
    Named(&'static str),
}

#[derive(Debug, Default)]
pub(crate) struct Record {
    pub fields: Vec<Field>,
    pub groups: Vec<Group>,
    pub open: bool,
}

#[derive(Debug)]
pub(crate) struct Field {
    pub name: &'static str,
    pub need: Need,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    Optional,
    Present,
    Filled,
}

/// Fields that exclude each other.
#[derive(Debug)]
pub(crate) struct Group {
    pub names: Vec<&'static str>,
    pub required: bool,
}

impl Shape {
    /// The entry of the tables with this name.
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        TABLES.get(name).map(Self::resolved)
    }

    /// This shape, or the one that it names.
    pub(crate) fn resolved(&'static self) -> &'static Self {
        match self {
            Self::Named(name) => TABLES[name].resolved(),
            _ => self,
        }
    }
}

/// Reads a table. Tables are part of the program, so a fault in one is a panic.
struct Parser {
    rest: &'static str,
}

impl Parser {
    fn shape(&mut self) -> Shape {
        if self.take("{") {
            return Shape::Record(self.record());
        }
        if self.take("[") {
            return Shape::List(Box::new(self.element()));
        }
        if self.take("map[") {
            return Shape::Map(Box::new(self.element()));
        }
        let any_case = self.take("~");
        if self.take("<") {
            let (words, rest) = self.rest.split_once('>').expect("a choice ends");
            self.rest = rest;
            return Shape::Choice { words: words.split('|').collect(), any_case };
        }
        let word = self.word();
        if let Some((least, most)) = word.split_once("..") {
            let least = least.parse().expect("a range starts with a number");
            return Shape::Integer(least..=most.parse().unwrap_or(i64::MAX));
        }
        match word {
            "any" => Shape::Any,
            "text" => Shape::Text,
            "bool" => Shape::Bool,
            "int" => Shape::Integer(i64::MIN..=i64::MAX),
            "quantity" => Shape::Quantity,
            "port" => Shape::Port,
            _ => Format::named(word).map_or(Shape::Named(word), Shape::Formatted),
        }
    }

    fn element(&mut self) -> Shape {
        let element = self.shape();
        self.expect("]");
        element
    }

    fn record(&mut self) -> Record {
        let mut record = Record::default();
        while !self.take("}") {
            if self.take("...") {
                record.open = true;
            } else if self.take("(") {
                let mut names = Vec::new();
                while !self.take(")") {
                    let field = self.field();
                    names.push(field.name);
                    record.fields.push(field);
                }
                record.groups.push(Group { names, required: self.take("!") });
            } else {
                record.fields.push(self.field());
            }
        }
        record
    }

    fn field(&mut self) -> Field {
        let name = self.word();
        let need = match (self.take("!"), self.take("!")) {
            (true, true) => Need::Filled,
            (true, false) => Need::Present,
            _ => Need::Optional,
        };
        Field { name, need, shape: if self.take(":") { self.shape() } else { Shape::Text } }
    }

    fn word(&mut self) -> &'static str {
        self.skip_blanks();
        let ends = |letter: char| !letter.is_ascii_alphanumeric() && !"_-.".contains(letter);
        let (word, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        assert!(!word.is_empty(), "expected a word at {rest:.40}");
        self.rest = rest;
        word
    }

    fn expect(&mut self, token: &str) {
        assert!(self.take(token), "expected {token} at {:.40}", self.rest);
    }

    fn take(&mut self, token: &str) -> bool {
        self.skip_blanks();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn at_end(&mut self) -> bool {
        self.skip_blanks();
        self.rest.is_empty()
    }

    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest.trim_start());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Shape, TABLES};

    #[test]
    fn every_name_in_the_tables_is_defined() {
        let mut pending: Vec<&Shape> = TABLES.values().collect();
        while let Some(shape) = pending.pop() {
            match shape {
                Shape::Named(name) => assert!(TABLES.contains_key(name), "{name}"),
                Shape::List(element) | Shape::Map(element) => pending.push(element),
                Shape::Record(record) => pending.extend(record.fields.iter().map(|f| &f.shape)),
                _ => {}
            }
        }
    }
}
