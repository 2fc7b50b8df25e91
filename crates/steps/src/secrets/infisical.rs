//! Secrets in Infisical. A run reads the folder once, and keeps it only in memory.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use secrecy::{ExposeSecret, SecretString};
use seedbed_drivers::Settings;
use seedbed_drivers::infisical::{Entry, Infisical};
use tokio::sync::Mutex;

use super::Secret;

pub(super) struct Project {
    environment: String,
    path: String,
    settings: Settings,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Made on first use, so that a command that needs no secret needs no login.
    client: Option<Infisical>,
    entries: Option<BTreeMap<String, Entry>>,
}

impl Project {
    pub(super) fn new(folder: &seedbed_model::Infisical, settings: &Settings) -> Self {
        Self {
            environment: folder.environment.to_string(),
            path: folder.path.to_string(),
            settings: settings.clone(),
            state: Mutex::default(),
        }
    }

    pub(super) async fn names(&self) -> Result<Vec<String>> {
        let mut state = self.state.lock().await;
        Ok(self.open(&mut state).await?.1.keys().cloned().collect())
    }

    /// People write there too, so a value is checked as `secrets set` would check it.
    pub(super) async fn get(&self, secret: &Secret) -> Result<SecretString> {
        let (mut state, name) = (self.state.lock().await, secret.name());
        let (_, entries) = self.open(&mut state).await?;
        let entry = entries.get(&name).with_context(|| format!("`{name}` is not in {self}"))?;
        let value = entry.value.as_ref().ok_or(anyhow!("the identity may not read its value"));
        value
            .and_then(|value| secret.clean(value.expose_secret()))
            .with_context(|| format!("cannot use `{name}` in {self}"))
    }

    pub(super) async fn values(&self) -> Result<Vec<SecretString>> {
        let mut state = self.state.lock().await;
        let (_, entries) = self.open(&mut state).await?;
        Ok(entries.values().filter_map(|entry| entry.value.clone()).collect())
    }

    pub(super) async fn set(&self, secret: &Secret, value: SecretString) -> Result<()> {
        let (mut state, name) = (self.state.lock().await, secret.name());
        let (client, entries) = self.open(&mut state).await?;
        let stored = match entries.get(&name) {
            Some(Entry { is_imported: false, .. }) => client.update(&name, &value).await,
            _ => client.create(&name, &value).await,
        };
        stored.with_context(|| format!("cannot store `{name}` in {self}"))?;
        entries.insert(name, Entry { value: Some(value), is_imported: false });
        Ok(())
    }

    pub(super) async fn remove(&self, secret: &Secret) -> Result<()> {
        let (mut state, name) = (self.state.lock().await, secret.name());
        let (client, entries) = self.open(&mut state).await?;
        client.delete(&name).await.with_context(|| format!("cannot delete `{name}` in {self}"))?;
        entries.remove(&name);
        Ok(())
    }

    async fn open<'a>(
        &self,
        State { client, entries }: &'a mut State,
    ) -> Result<(&'a mut Infisical, &'a mut BTreeMap<String, Entry>)> {
        let Self { environment, path, settings, .. } = self;
        let client = match client {
            Some(client) => client,
            none => none.insert(Infisical::from_environment(environment, path, settings)?),
        };
        let entries = match entries {
            Some(entries) => entries,
            none => {
                none.insert(client.list().await.with_context(|| format!("cannot read {self}"))?)
            }
        };
        Ok((client, entries))
    }
}

impl std::fmt::Display for Project {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Infisical's {}:{}", self.environment, self.path)
    }
}
