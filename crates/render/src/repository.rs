//! The result of rendering: files by path, and what had to wait.

use std::collections::BTreeMap;

use serde::Serialize;

/// The generated part of a lab folder.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Repository {
    /// By path from the lab folder, with `/` between the parts.
    pub files: BTreeMap<String, File>,
    pub deferred: Vec<Deferred>,
}

/// One generated file, without the line that marks it as generated.
#[derive(Debug, PartialEq, Eq)]
pub struct File {
    pub syntax: Syntax,
    pub text: String,
    /// Whether a file of the user's may stand in its place, as a README may.
    pub yields: bool,
}

/// How a file writes a comment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// `# ...`, as in YAML and HCL.
    Hash,
    /// `<!-- ... -->`, as in Markdown.
    Markup,
    /// `// ...`, as in a VyOS config.
    Slashes,
}

/// A file that needs a fact from the live lab.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Deferred {
    pub path: String,
    /// Finishes the sentence "it waits for ...".
    pub awaits: String,
    /// Whether an earlier render of it may stay meanwhile.
    #[serde(skip)]
    pub earlier_stands: bool,
}

impl Repository {
    /// The text of every file under a folder.
    pub fn under<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let inside =
            move |path: &str| path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'));
        let files = self.files.iter().filter(move |(path, _)| inside(path));
        files.map(|(path, file)| (path.as_str(), file.text.as_str()))
    }

    pub(crate) fn add(&mut self, path: impl Into<String>, syntax: Syntax, text: String) {
        self.files.insert(path.into(), File { syntax, text, yields: false });
    }

    /// Adds a YAML file whose first lines say what it is for. `about` holds no text of the user's.
    pub(crate) fn add_yaml<T: Serialize>(
        &mut self,
        path: impl Into<String>,
        about: &'static str,
        documents: impl IntoIterator<Item = T>,
    ) {
        let comment = about.lines().flat_map(|line| ["# ", line, "\n"]).collect::<String>();
        self.add(path, Syntax::Hash, comment + &yaml(documents));
    }

    pub(crate) fn defer(&mut self, path: String, awaits: String) {
        self.deferred.push(Deferred { path, awaits, earlier_stands: false });
    }
}

/// A stream of YAML documents.
pub(crate) fn yaml<T: Serialize>(documents: impl IntoIterator<Item = T>) -> String {
    // A folded line cannot be searched for or copied, and a small change to it rewraps the rest.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    let texts = documents.into_iter().map(|document| {
        serde_saphyr::to_string_with_options(&document, options.clone())
            .expect("a document holds only text, numbers and lists")
    });
    texts.collect::<Vec<_>>().join("---\n")
}

/// JSON for a field that holds it as text. It has a line for each value, so YAML shows it as a block.
pub(crate) fn json_text(value: &serde_json::Value) -> String {
    format!("{value:#}\n")
}
