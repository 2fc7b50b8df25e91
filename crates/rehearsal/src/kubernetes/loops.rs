//! The loops that played controllers are made of. None of them costs anything while idle.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use futures::StreamExt;
use futures::future::{AbortHandle, abortable};
use futures::stream::FuturesUnordered;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::sleep;

use super::cache::{RETRY, publish};
use super::{Cache, Refusal, View};
use crate::json::Lenient;
use crate::record::Console;

impl Cache {
    /// Runs `pass` now, whenever what it read changes, and soon after it fails. Never returns.
    pub(crate) async fn control(
        &self,
        console: &Console,
        mut pass: impl AsyncFnMut(&View) -> Result<()>,
    ) {
        loop {
            let view = self.view();
            if let Err(error) = pass(&view).await {
                view.again_in(RETRY);
                // A conflict only means that somebody wrote while we worked.
                if Refusal::code_of(&error) != Some(409) {
                    console.say_once(error);
                }
            }
            view.changed().await;
        }
    }

    /// Runs `work` for as long as `read` gives it the same settings, and again soon after it ends.
    /// Never returns.
    pub(crate) async fn run_with<T: Clone + PartialEq>(
        &self,
        console: &Console,
        read: impl AsyncFn(&View) -> Result<Option<T>>,
        work: impl AsyncFn(T) -> Result<()>,
    ) {
        let (sender, mut settings) = watch::channel(None);
        let reading = self.control(console, async |view: &View| {
            publish(&sender, read(view).await?);
            Ok(())
        });
        let working = async {
            loop {
                let now = settings.borrow_and_update().clone();
                let run = async {
                    let Some(now) = now else { return std::future::pending().await };
                    if let Err(error) = work(now).await {
                        console.say_once(error);
                    }
                    sleep(RETRY).await;
                };
                tokio::select! {
                    () = run => {}
                    _ = settings.changed() => {}
                }
            }
        };
        tokio::join!(reading, working);
    }

    /// Runs `work` for each object, from when it appears until it is gone. Never returns.
    pub(crate) async fn for_each(&self, collection: &str, work: impl AsyncFn(Arc<Value>)) {
        let (mut running, mut by_uid) =
            (FuturesUnordered::new(), BTreeMap::<_, AbortHandle>::new());
        let uid = |object: &Value| object.text("/metadata/uid").to_owned();
        loop {
            let view = self.view();
            if let Ok(objects) = view.list(collection).await {
                let is_gone =
                    |known: &String, _: &mut _| objects.iter().all(|it| uid(it) != *known);
                by_uid.extract_if(.., is_gone).for_each(|(_, handle)| handle.abort());
                for object in objects {
                    by_uid.entry(uid(&object)).or_insert_with(|| {
                        let (future, handle) = abortable(work(object));
                        running.push(future);
                        handle
                    });
                }
            }
            let work_on = async {
                while running.next().await.is_some() {}
                std::future::pending::<()>().await;
            };
            tokio::select! {
                () = view.changed() => {}
                () = work_on => {}
            }
        }
    }
}
