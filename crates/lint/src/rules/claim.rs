//! Volume claims, written out or listed in a VM's annotation.

use seedbed_source::{Rule, Severity};

use super::image::is_backing_image;
use super::storage_class::{BUILT_IN, backing_image, is_longhorn};
use super::{Check, Findings, Holding, claim, image};
use crate::cluster::Cluster;
use crate::object::{Kind, Object};

pub(super) const CHECKS: &[Check] =
    &[RESERVED_STORAGE_CLASS, BLANK_IMAGE_DISK, OUTDATED_IMAGE_CLASS, UNMIGRATABLE_CLAIM];

pub(super) const IMAGE: &str = "harvesterhci.io/imageId";
const CLASS: &str = "spec.storageClassName";

/// Whether a claim is for Harvester, and not for an application in some other cluster.
pub(super) fn is_harvesters(claim: &Object, cluster: &Cluster<'_>) -> bool {
    let mut keys =
        claim.get("metadata.annotations").entries().chain(claim.get("metadata.labels").entries());
    is_vm_disk(claim, cluster) || keys.any(|(key, _)| key.starts_with("harvesterhci.io/"))
}

/// Whether a claim's class is one that an image brings, so that no file need define it.
pub(super) fn has_class_of_image(claim: &Object, cluster: &Cluster<'_>) -> bool {
    let image = claim.annotation(IMAGE).text().and_then(|image| image.rsplit('/').next());
    let by_name = image.is_some_and(|image| claim.get(CLASS).is(&format!("longhorn-{image}")));
    image_of_class(claim, cluster).is_some()
        || by_name && !cluster.version.names_image_classes_by_uid()
}

/// The image that a claim's class is named after, in the way of releases before 1.8.
fn image_of_class<'a>(claim: &'a Object, cluster: &'a Cluster<'_>) -> Option<&'a Object> {
    let class = claim.get(CLASS).text()?;
    let images = cluster.named(Kind::Image, class.strip_prefix("longhorn-")?);
    images.first().copied().filter(|_| cluster.named(Kind::StorageClass, class).is_empty())
}

/// Whether Longhorn provisions the claim, as far as the files tell.
pub(super) fn is_on_longhorn(claim: &Object, cluster: &Cluster<'_>) -> bool {
    let class = claim.get(CLASS);
    match cluster.resolve(Kind::StorageClass, claim, class) {
        Some(defined) => is_longhorn(defined),
        None => class.written().is_none_or(|name| {
            BUILT_IN.contains(&name) || name.starts_with("lh-") || name.starts_with("longhorn-")
        }),
    }
}

fn is_vm_disk(claim: &Object, cluster: &Cluster<'_>) -> bool {
    let holding = Holding::claim(claim, claim.name());
    claim.embedded || claim.annotation(IMAGE).is_filled() || !cluster.holders(&holding).is_empty()
}

pub(super) fn how_to_name_class(image: &str, cluster: &Cluster<'_>) -> String {
    let name = image.rsplit('/').next().unwrap_or(image);
    if cluster.version.names_image_classes_by_uid() {
        format!("once `{name}` is imported, use the class in its `status.storageClassName`")
    } else {
        format!("write `storageClassName: longhorn-{name}`")
    }
}

const RESERVED_STORAGE_CLASS: Check = Check {
    rule: Rule {
        name: "reserved-storage-class",
        severity: Severity::Error,
        explanation: "Finds a VM's claim of class `longhorn-static`, or any of class \
            `vmstate-persistence`.\n\n\
            Harvester keeps both for itself, and refuses the claim.",
        bad: claim!("vmstate-persistence", "ReadWriteMany"),
        good: claim!("harvester-longhorn", "ReadWriteMany"),
    },
    kinds: &[Kind::Claim],
    run: reserved_storage_class,
};

fn reserved_storage_class(claim: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let class = claim.get(CLASS);
    // Longhorn has `longhorn-static` in other clusters too, where anyone may use it.
    let reserved = class.is("vmstate-persistence")
        || class.is("longhorn-static") && is_harvesters(claim, cluster);
    let owned = claim.get("metadata.ownerReferences").is_filled();
    if reserved && !owned && cluster.version.reserves_storage_classes() {
        out.at(class.span, format!("Harvester keeps the class {} for itself", class.describe()))
            .help("use `harvester-longhorn`");
    }
}

const BLANK_IMAGE_DISK: Check = Check {
    rule: Rule {
        name: "blank-image-disk",
        severity: Severity::Error,
        explanation: "Finds a claim that names an image but does not have that image's storage \
            class.\n\n\
            The class is what fills the disk. The `imageId` annotation only describes it, so \
            the disk is blank and the VM does not boot.",
        bad: concat!(
            image!("  displayName: debian\n  sourceType: upload\n"),
            claim!(
                "harvester-longhorn",
                "ReadWriteMany",
                "  annotations: {harvesterhci.io/imageId: default/debian}\n"
            ),
        ),
        good: concat!(
            image!("  displayName: debian\n  sourceType: upload\n"),
            claim!(
                "lh-5c1e7a52-9d0b-4c6f-8a3e-2f4b6d8c0a1e",
                "ReadWriteMany",
                "  annotations: {harvesterhci.io/imageId: default/debian}\n"
            ),
        ),
    },
    kinds: &[Kind::Claim],
    run: blank_image_disk,
};

fn blank_image_disk(claim: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let (image, class) = (claim.annotation(IMAGE), claim.get(CLASS));
    let Some(name) = image.text() else { return };
    let plain_class = match cluster.resolve(Kind::StorageClass, claim, class) {
        Some(defined) => backing_image(defined).is_none(),
        None => class.written().is_none_or(|name| BUILT_IN.contains(&name)),
    };
    let sourced = ["dataSource", "dataSourceRef", "volumeName"]
        .iter()
        .any(|key| claim.get("spec").key(key).is_filled());
    // For a VM's own claim, Harvester clones an image that CDI holds into any class.
    let cloned =
        claim.embedded && !cluster.resolve(Kind::Image, claim, image).is_some_and(is_backing_image);
    if plain_class && !sourced && !cloned {
        out.at(class.span, format!("claim `{}` does not have its image's class", claim.name()))
            .related(image.span, "this only describes the disk")
            .note("the disk is created blank, and the VM does not boot")
            .help(how_to_name_class(name, cluster));
    }
}

const OUTDATED_IMAGE_CLASS: Check = Check {
    rule: Rule {
        name: "outdated-image-class",
        severity: Severity::Error,
        explanation: "Finds a claim of class `longhorn-<image>` for an image among the files.\n\n\
            Since Harvester 1.8 an image's class is `lh-` and its UID, so the claim stays \
            Pending. Only an image that was imported before an upgrade keeps the old name.",
        bad: concat!(
            image!("  displayName: debian\n  sourceType: upload\n"),
            claim!("longhorn-debian", "ReadWriteMany"),
        ),
        good: concat!(
            image!("  displayName: debian\n  sourceType: upload\n"),
            claim!("lh-5c1e7a52-9d0b-4c6f-8a3e-2f4b6d8c0a1e", "ReadWriteMany"),
        ),
    },
    kinds: &[Kind::Claim],
    run: outdated_image_class,
};

fn outdated_image_class(claim: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let class = claim.get(CLASS);
    if let Some(image) = image_of_class(claim, cluster)
        && cluster.version.names_image_classes_by_uid()
        && image.get("status.storageClassName").text() != class.text()
    {
        let message = format!("Harvester {} makes no class {}", cluster.version, class.describe());
        out.at(class.span, message)
            .related(image.get("metadata.name").span, "its class is named after its UID")
            .note("the claim stays Pending for ever")
            .help(how_to_name_class(image.name(), cluster));
    }
}

const UNMIGRATABLE_CLAIM: Check = Check {
    rule: Rule {
        name: "unmigratable-claim",
        severity: Severity::Warning,
        explanation: "Finds a VM's disk on Longhorn that is not `ReadWriteMany`.\n\n\
            Live migration attaches it to two nodes at once. Without that, the VM must stop for \
            every upgrade of its node.",
        bad: concat!(
            image!("  displayName: debian\n  sourceType: upload\n"),
            claim!(
                "lh-5c1e7a52-9d0b-4c6f-8a3e-2f4b6d8c0a1e",
                "ReadWriteOnce",
                "  annotations: {harvesterhci.io/imageId: default/debian}\n"
            ),
        ),
        good: concat!(
            image!("  displayName: debian\n  sourceType: upload\n"),
            claim!(
                "lh-5c1e7a52-9d0b-4c6f-8a3e-2f4b6d8c0a1e",
                "ReadWriteMany",
                "  annotations: {harvesterhci.io/imageId: default/debian}\n"
            ),
        ),
    },
    kinds: &[Kind::Claim],
    run: unmigratable_claim,
};

fn unmigratable_claim(claim: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let mut modes = claim.get("spec.accessModes").items();
    if let Some(first) = modes.clone().next()
        && modes.all(|mode| mode.is("ReadWriteOnce") || mode.is("ReadWriteOncePod"))
        && is_vm_disk(claim, cluster)
        && is_on_longhorn(claim, cluster)
    {
        out.at(first.span, format!("claim `{}` can be attached to only one node", claim.name()))
            .note("its VM cannot be live-migrated, so it stops whenever its node is drained")
            .help("write `ReadWriteMany`, with `volumeMode: Block`");
    }
}
