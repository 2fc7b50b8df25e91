//! The cascade that an Application's finalizer asks for (`finalizeApplicationDeletion`).

use anyhow::Result;
use serde_json::{Value, json};

use super::compare::{Verdicts, compare};
use super::destination::Connection;
use super::{APPLICATIONS, Argo};
use crate::json::Lenient;
use crate::kubernetes::path_of;

const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// Deletes what it made, and lets the Application go once all of that has gone.
pub(super) async fn finalize(argo: &Argo, cluster: &Connection, application: &Value) -> Result<()> {
    let is_kept = |object: &Value, options: &str| {
        options.split(',').any(|it| it == "Delete=false")
            || object.annotation("helm.sh/resource-policy") == "keep"
    };
    let for_all = application.texts("/spec/syncPolicy/syncOptions").collect::<Vec<_>>().join(",");
    let mut is_empty = true;
    for resource in compare(cluster, application, &[], &Value::Null, &mut Verdicts::new()).await? {
        let Some((path, live)) = resource.path.zip(resource.live) else { continue };
        if !is_kept(&live, &for_all)
            && !is_kept(&live, live.annotation("argocd.argoproj.io/sync-options"))
        {
            is_empty = false;
            if live.at("/metadata/deletionTimestamp").is_null() {
                cluster.api.delete(&path).await?;
            }
        }
    }
    if is_empty {
        let others: Vec<_> =
            application.texts("/metadata/finalizers").filter(|it| *it != FINALIZER).collect();
        let change = json!({"metadata": {"finalizers": others}});
        argo.api.update(&path_of(APPLICATIONS, application), application, &change).await?;
    }
    Ok(())
}
