//! A talconfig.yaml, and the files that talhelper looks for beside it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use secrecy::ExposeSecret;
use seedbed_import::Talconfig;
use seedbed_steps::Settings;
use seedbed_steps::import::decrypt;

use super::Text;
use crate::project::read_text;

/// After `talenv.` and `talsecret.`, in the order of `talhelper genconfig`.
const ENDINGS: [&str; 4] = ["yaml", "sops.yaml", "yml", "sops.yml"];

pub(super) struct Talhelper {
    folder: PathBuf,
    config: Text,
    variables: Vec<(Text, bool)>,
    secrets: Option<Text>,
}

impl Talhelper {
    pub(super) async fn read(
        path: &Path,
        secrets: Option<&Path>,
        settings: &Settings,
    ) -> Result<Self> {
        let config = Text::read(path)?;
        let folder = path.parent().map(Path::to_owned).unwrap_or_default();
        let present = |stem: &str| {
            let paths = ENDINGS.map(|ending| folder.join(format!("{stem}.{ending}")));
            paths.into_iter().filter(|path| path.exists())
        };
        let mut variables = Vec::new();
        for path in present("talenv") {
            variables.push(in_clear(&path, settings).await?);
        }
        let secrets = match secrets.map(Path::to_owned).or(present("talsecret").next()) {
            Some(path) => Some(in_clear(&path, settings).await?.0),
            None => None,
        };
        Ok(Self { folder, config, variables, secrets })
    }

    pub(super) fn talconfig<'a>(
        &'a self,
        read: &'a dyn Fn(&str) -> Result<String, String>,
    ) -> Talconfig<'a> {
        Talconfig {
            file: self.config.file(),
            variables: self.variables.iter().map(|(text, hidden)| (text.file(), *hidden)).collect(),
            environment: &|name| std::env::var(name).ok(),
            secrets: self.secrets.as_ref().map(Text::file),
            read,
        }
    }

    /// A file that the talconfig names.
    pub(super) fn beside(&self, name: &str) -> Result<String, String> {
        let path = self.folder.join(name);
        // Opening a pipe would wait for ever.
        if !path.is_file() {
            return Err("there is no such file beside the talconfig".to_owned());
        }
        read_text(&path).map_err(|error| format!("{error:#}"))
    }
}

/// A file's text, and whether it was encrypted.
async fn in_clear(path: &Path, settings: &Settings) -> Result<(Text, bool)> {
    let read = Text::read(path)?;
    Ok(match decrypt(path, &read.text, settings).await? {
        Some(clear) => (Text { text: clear.expose_secret().to_owned(), ..read }, true),
        None => (read, false),
    })
}
