//! Disk images, and the storage class that Harvester has given each.

use seedbed_model::{ImageFacts, WebAddress};
use serde_json::{Map, Value, json};

use super::Guess;
use super::cluster::{IMAGES, name};
use crate::tree::{list, text};
use crate::yaml::{compact, open};

pub(super) fn of(guess: &mut Guess<'_>) -> Map<String, Value> {
    let images = guess.each(IMAGES, |guess, image| {
        let name = name(image);
        if matches!(name.split('-').collect::<Vec<_>>()[..], ["talos", _, "nocloud" | "openstack", _]) {
            return Err("Seedbed keeps such names for the Talos images of a lab's own clusters".to_owned());
        }
        // `up` deletes an image of the lab's that has failed.
        let mut conditions = list(image, "/status/conditions").iter();
        if !conditions.any(|it| it["type"] == "Imported" && it["status"] == "True") {
            return Err("it has not finished importing".to_owned());
        }
        let mut entry = match text(image, "/spec/sourceType") {
            "download" => json!({ "url": address(text(image, "/spec/url"))? }),
            "upload" => json!({ "file": open("the file that was uploaded; `up` does not send it again", "file") }),
            other => return Err(format!("a lab's images are downloaded or uploaded, and its source is `{other}`")),
        };
        entry["sha512"] = json!(Some(text(image, "/spec/checksum")).filter(|it| !it.is_empty()));
        let status = &image["status"];
        let facts = ImageFacts {
            storage_class: text(status, "/storageClassName").to_owned(),
            virtual_size: status["virtualSize"].as_u64().max(status["size"].as_u64()).unwrap_or(0),
        };
        guess.draft.lock.harvester.images.insert(name.to_owned(), facts);
        Ok(compact(entry))
    });
    images.into_iter().collect()
}

fn address(written: &str) -> Result<&str, String> {
    let address = written
        .parse::<WebAddress>()
        .map_err(|help| format!("a lab cannot hold its address: {help}"))?;
    // A signed link is a credential, and so is a login.
    let query = address.url().query().unwrap_or_default().to_ascii_lowercase();
    let is_signed = ["sig=", "signature=", "token=", "key="].iter().any(|it| query.contains(it));
    if is_signed || address.url().password().is_some() {
        return Err("its address holds a credential, and lab.yaml holds none".to_owned());
    }
    Ok(written)
}
