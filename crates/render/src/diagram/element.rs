//! A tree of SVG elements, in which text cannot become markup.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::Serialize;

/// It displays as XML, and serializes for a page that builds it without parsing any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Element {
    tag: &'static str,
    attributes: BTreeMap<&'static str, String>,
    text: String,
    children: Vec<Element>,
}

impl Element {
    pub(super) fn new(tag: &'static str) -> Self {
        Self { tag, ..Self::default() }
    }

    pub(super) fn with(mut self, name: &'static str, value: impl Display) -> Self {
        self.attributes.insert(name, value.to_string());
        self
    }

    pub(super) fn saying(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
    }

    pub(super) fn holding(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }
}

impl Display for Element {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "<{}", self.tag)?;
        for (name, value) in &self.attributes {
            write!(formatter, " {name}=\"{}\"", escaped(value))?;
        }
        write!(formatter, ">{}", escaped(&self.text))?;
        if !self.children.is_empty() {
            writeln!(formatter)?;
        }
        self.children.iter().try_for_each(|child| child.fmt(formatter))?;
        writeln!(formatter, "</{}>", self.tag)
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_attributes_stay_text() {
        let element = Element::new("text").with("class", "\" onload=\"").saying("<a>&");
        assert_eq!(
            element.to_string(),
            "<text class=\"&quot; onload=&quot;\">&lt;a&gt;&amp;</text>\n"
        );
    }
}
