//! Watch caches, and views of them that know when something that they read has changed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::select_all;
use reqwest::Method;
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use super::kinds::Kind;
use super::{Api, CRDS};
use crate::json::Lenient;
use crate::record::locked;

/// After a failed pass or a broken watch.
pub(super) const RETRY: Duration = Duration::from_secs(1);
/// Lets a burst of changes, and the echo of a pass's own writes, arrive as one.
const SETTLE: Duration = Duration::from_millis(50);

/// A namespace and a name.
type Key = (String, String);
/// A collection, or why it cannot be listed. `None` before the first answer.
type Contents = Option<Result<BTreeMap<Key, Arc<Value>>, String>>;

/// What one cluster holds. A collection is watched from its first use until the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Cache {
    pub api: Api,
    pub(super) kinds: Arc<Mutex<BTreeMap<String, Kind>>>,
    watches: Arc<Mutex<Watches>>,
}

#[derive(Default)]
struct Watches {
    by_path: BTreeMap<String, watch::Receiver<Contents>>,
    tasks: JoinSet<()>,
}

/// Reads a cache, and remembers what it read. A kind that is not served has no objects.
pub(crate) struct View {
    pub cache: Cache,
    memory: Arc<Mutex<Memory>>,
}

#[derive(Default)]
struct Memory {
    reads: Vec<Read>,
    again: Option<Instant>,
}

struct Read {
    contents: watch::Receiver<Contents>,
    /// The one object that was asked for, and its version then.
    only: Option<(Key, Value)>,
}

impl Cache {
    pub(crate) fn new(api: Api) -> Self {
        Self { api, kinds: Arc::default(), watches: Arc::default() }
    }

    pub(crate) fn view(&self) -> View {
        View { cache: self.clone(), memory: Arc::default() }
    }

    fn watch(&self, path: &str) -> watch::Receiver<Contents> {
        let Watches { by_path, tasks } = &mut *locked(&self.watches);
        let start = || {
            let (sender, receiver) = watch::channel(None);
            tasks.spawn(keep_current(self.api.clone(), path.to_owned(), sender));
            receiver
        };
        by_path.entry(path.to_owned()).or_insert_with(start).clone()
    }
}

impl View {
    /// Reads another cluster. A change there also ends [`View::changed`] here.
    pub(crate) fn of(&self, cache: &Cache) -> Self {
        Self { cache: cache.clone(), memory: self.memory.clone() }
    }

    pub(crate) async fn list(&self, collection: &str) -> Result<Vec<Arc<Value>>> {
        let mut contents = self.cache.watch(collection);
        let found = contents.wait_for(Option::is_some).await?.clone();
        locked(&self.memory).reads.push(Read { contents, only: None });
        let objects = found.context("it was never listed")?.map_err(|cause| anyhow!(cause))?;
        Ok(objects.into_values().collect())
    }

    /// `collection` is the one across all namespaces.
    pub(crate) async fn get(
        &self,
        collection: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Value>>> {
        // CRDs are too big to hold all of them for the sake of one.
        let mut contents = match collection {
            CRDS => self.cache.watch(&format!("{CRDS}?fieldSelector=metadata.name%3D{name}")),
            _ => self.cache.watch(collection),
        };
        let key = (namespace.to_owned(), name.to_owned());
        let (found, version) = {
            let now = contents.wait_for(Option::is_some).await?;
            (find(&now, &key), version(&now, &key))
        };
        locked(&self.memory).reads.push(Read { contents, only: Some((key, version)) });
        found
    }

    /// The object at a path.
    pub(crate) async fn at(&self, path: &str) -> Result<Option<Arc<Value>>> {
        let (collection, name) = path.rsplit_once('/').context("not the path of an object")?;
        let within = collection
            .split_once("/namespaces/")
            .and_then(|(group, rest)| Some((group, rest.split_once('/')?)));
        match within {
            Some((group, (namespace, plural))) => {
                self.get(&format!("{group}/{plural}"), namespace, name).await
            }
            None => self.get(collection, "", name).await,
        }
    }

    /// The same, but the server is asked before an object is taken to be absent.
    pub(crate) async fn surely_at(&self, path: &str) -> Result<Option<Arc<Value>>> {
        match self.at(path).await? {
            None => Ok(self.cache.api.get(path).await?.map(|object| entry(object).1)),
            found => Ok(found),
        }
    }

    /// For what no watch shows.
    pub(crate) fn again_in(&self, delay: Duration) {
        let (again, due) = (&mut locked(&self.memory).again, Instant::now() + delay);
        *again = Some(again.map_or(due, |sooner| sooner.min(due)));
    }

    /// Ends once anything that was read has changed, or the time asked for has come.
    pub(crate) async fn changed(self) {
        let Memory { reads, again } = std::mem::take(&mut *locked(&self.memory));
        let stale = async {
            if reads.is_empty() {
                return std::future::pending().await;
            }
            select_all(reads.into_iter().map(|read| Box::pin(read.until_stale()))).await;
            sleep(SETTLE).await;
        };
        match again {
            Some(due) => _ = timeout_at(due, stale).await,
            None => stale.await,
        }
    }
}

impl Read {
    async fn until_stale(mut self) {
        match self.only {
            Some((key, was)) => _ = self.contents.wait_for(|now| version(now, &key) != was).await,
            None => _ = self.contents.changed().await,
        }
    }
}

fn find(contents: &Contents, key: &Key) -> Result<Option<Arc<Value>>> {
    match contents {
        Some(Ok(objects)) => Ok(objects.get(key).cloned()),
        Some(Err(cause)) => Err(anyhow!("{cause}")),
        None => Ok(None),
    }
}

/// Null for an object that is absent, and false while nobody knows.
fn version(contents: &Contents, key: &Key) -> Value {
    match find(contents, key) {
        Ok(found) => found.map(|it| it.at("/metadata/resourceVersion").clone()).into(),
        Err(_) => false.into(),
    }
}

pub(super) fn publish<T: PartialEq>(sender: &watch::Sender<T>, new: T) {
    if *sender.borrow() != new {
        sender.send_replace(new);
    }
}

async fn keep_current(api: Api, path: String, contents: watch::Sender<Contents>) {
    let publish = |new| publish(&contents, new);
    loop {
        match api.get(&path).await {
            Ok(Some(mut list)) => {
                // The items of a built-in kind do not say what they are.
                let kind = Value::from(list.text("/kind").trim_end_matches("List"));
                let Value::Array(mut items) = list["items"].take() else { return };
                for item in &mut items {
                    (item["apiVersion"], item["kind"]) = (list["apiVersion"].clone(), kind.clone());
                }
                publish(Some(Ok(items.into_iter().map(entry).collect())));
                // However it ends, the next list says what is wrong.
                let _ =
                    follow(&api, &path, list.text("/metadata/resourceVersion"), &contents).await;
            }
            Ok(None) => publish(Some(Ok(BTreeMap::new()))),
            Err(error) => publish(Some(Err(format!("{error:#}")))),
        }
        sleep(RETRY / 2).await;
    }
}

async fn follow(
    api: &Api,
    path: &str,
    since: &str,
    contents: &watch::Sender<Contents>,
) -> Result<()> {
    // A server that loses power closes nothing, so no watch is trusted for long.
    const LIFE: Duration = Duration::from_mins(1);
    let query = [("watch", "true"), ("resourceVersion", since)];
    let request = api.request(Method::GET, path).query(&query).timeout(LIFE);
    let (mut events, mut line) = (request.send().await?.error_for_status()?, Vec::new());
    while let Some(chunk) = events.chunk().await? {
        line.extend_from_slice(&chunk);
        if !line.ends_with(b"\n") {
            continue;
        }
        for event in serde_json::Deserializer::from_slice(&line).into_iter::<Value>() {
            let mut event = event?;
            ensure!(event["type"] != "ERROR", "{}", event.text("/object/message"));
            let (key, object) = entry(event["object"].take());
            contents.send_modify(|contents| match contents {
                Some(Ok(objects)) if event["type"] == "DELETED" => _ = objects.remove(&key),
                Some(Ok(objects)) => _ = objects.insert(key, object),
                _ => {}
            });
        }
        line.clear();
    }
    Ok(())
}

fn entry(mut object: Value) -> (Key, Arc<Value>) {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("managedFields");
    }
    ((object.namespace().to_owned(), object.name().to_owned()), Arc::new(object))
}
