//! talhelper's talsecret.yaml, which is the output of `talosctl gen secrets`.

use seedbed_source::Sources;

use super::patches::Patches;
use super::reader::Reader;
use super::variables::Use;
use crate::draft::Draft;
use crate::{Credential, File, Refusal, tree};

pub(super) fn add(
    reader: &Reader<'_>,
    file: Option<File<'_>>,
    shared: &mut Patches,
    draft: &mut Draft,
) -> Result<(), Refusal> {
    let Some(file) = file else {
        draft.caution(
            "talosSecrets",
            "there is no talsecret file, and `up` cannot adopt the nodes without the cluster's \
             secrets; store them with `seedbed secrets set talosSecrets`",
        );
        return Ok(());
    };
    let documents = tree::parse(&mut Sources::default(), file).map_err(Refusal)?;
    let root = documents.first().ok_or_else(|| Refusal(format!("{} is empty", file.name)))?;
    let bundle =
        reader.json(root, Use::Read).map_err(|cause| Refusal(format!("{}: {cause}", file.name)))?;
    if tree::text(&bundle, "/certs/os/key").is_empty() {
        return Err(Refusal(format!("{} is not the output of `talhelper gensecret`", file.name)));
    }
    // talhelper puts it into the config, and talosctl no longer does.
    if !tree::text(&bundle, "/secrets/aescbcencryptionsecret").is_empty() {
        shared.hold(
            "the AES-CBC key of the talsecret file",
            "without it, Kubernetes cannot read the Secrets that were stored under it; first write \
             each of them again, so that secretbox encrypts it",
        );
    }
    // JSON is YAML.
    draft.credentials.push((Credential::Talos, format!("{bundle:#}\n").into()));
    Ok(())
}
