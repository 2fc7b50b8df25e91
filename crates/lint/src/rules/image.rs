//! Images, and the checksum of an upgrade's ISO.

use seedbed_source::{Rule, Severity};

use super::{Check, Findings, image, storage_class};
use crate::cluster::Cluster;
use crate::format::{is_hex, is_label_value, slug};
use crate::object::{Kind, Object};

pub(super) const CHECKS: &[Check] = &[
    INVALID_DISPLAY_NAME,
    DUPLICATE_DISPLAY_NAME,
    IMAGE_SOURCE_MISMATCH,
    COMPRESSED_IMAGE_URL,
    INVALID_SHA512,
    INVALID_IMAGE_CLASS,
];

pub(super) const CLASS: &str = "harvesterhci.io/storageClassName";

/// Whether Longhorn imports the image and gives it a storage class, which CDI does not.
pub(super) fn is_backing_image(image: &Object) -> bool {
    let backend = image.get("spec.backend");
    !backend.is_filled() || backend.is("backingimage")
}

const INVALID_DISPLAY_NAME: Check = Check {
    rule: Rule {
        name: "invalid-display-name",
        severity: Severity::Error,
        explanation: "Finds an image's `displayName` that cannot be the value of a label.\n\n\
            Harvester copies it into one, so a space or a 64th character gets the image \
            refused.",
        bad: image!("  displayName: Debian 13\n  sourceType: upload\n"),
        good: image!("  displayName: Debian-13\n  sourceType: upload\n"),
    },
    kinds: &[Kind::Image],
    run: invalid_display_name,
};

fn invalid_display_name(image: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let name = image.get("spec.displayName");
    if let Some(text) = name.text().filter(|text| !is_label_value(text))
        && cluster.version.labels_images_on_admission()
    {
        out.at(name.span, format!("{} is not a valid label value", name.describe()))
            .note("Harvester copies the display name into a label, and the image is refused")
            .help(format!("use up to 63 letters, digits and `-_.`, as in `{}`", slug(text)));
    }
}

const DUPLICATE_DISPLAY_NAME: Check = Check {
    rule: Rule {
        name: "duplicate-display-name",
        severity: Severity::Error,
        explanation: "Finds two images in a namespace with one `displayName`.\n\n\
            Harvester refuses the second.",
        bad: concat!(
            image!("{name: old}", "  displayName: debian\n  sourceType: upload\n"),
            image!("{name: new}", "  displayName: debian\n  sourceType: upload\n"),
        ),
        good: concat!(
            image!("{name: old}", "  displayName: debian-12\n  sourceType: upload\n"),
            image!("{name: new}", "  displayName: debian-13\n  sourceType: upload\n"),
        ),
    },
    kinds: &[Kind::Image],
    run: duplicate_display_name,
};

fn duplicate_display_name(image: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let name = image.get("spec.displayName");
    let Some(text) = name.text() else { return };
    let mut neighbours = cluster.before(image).filter(|other| other.namespace == image.namespace);
    if let Some(other) = neighbours.find(|other| other.get("spec.displayName").is(text)) {
        out.at(name.span, format!("two images are displayed as `{text}`"))
            .related(other.get("spec.displayName").span, "the other")
            .help("give each its own display name");
    }
}

const IMAGE_SOURCE_MISMATCH: Check = Check {
    rule: Rule {
        name: "image-source-mismatch",
        severity: Severity::Error,
        explanation: "Finds an image whose fields do not fit its `sourceType`.\n\n\
            A download needs a URL, an export a volume, and a clone its security parameters. No \
            other type may have a URL. Harvester refuses the image.",
        bad: image!(
            "  displayName: debian\n  sourceType: upload\n  url: http://nas/debian.qcow2\n"
        ),
        good: image!(
            "  displayName: debian\n  sourceType: download\n  url: http://nas/debian.qcow2\n"
        ),
    },
    kinds: &[Kind::Image],
    run: image_source_mismatch,
};

fn image_source_mismatch(image: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let (spec, source) = (image.get("spec"), image.get("spec.sourceType"));
    let needed: &[&str] = match source.text() {
        Some("download" | "restore") => &["url"],
        Some("export-from-volume") => &["pvcName", "pvcNamespace"],
        Some("clone") if is_backing_image(image) => &["securityParameters"],
        Some("upload" | "clone") => &[],
        _ => return,
    };
    for key in needed.iter().filter(|key| !spec.key(key).is_filled()) {
        out.at(source.span, format!("an image of type {} needs `{key}`", source.describe()))
            .help(format!("set `spec.{key}`"));
    }
    let url = spec.key("url");
    if url.is_filled() && !needed.contains(&"url") {
        out.at(url.span, format!("an image of type {} has no `url`", source.describe()))
            .related(source.span, "its type")
            .help("remove `url`, or write `sourceType: download`");
    }
    let is_http =
        |url: &str| ["http://", "https://"].iter().any(|s| url.to_lowercase().starts_with(s));
    if source.is("download") && url.text().is_some_and(|url| !is_http(url)) {
        out.at(url.span, "an image is downloaded over HTTP or HTTPS")
            .note("the import fails")
            .help("serve the file over HTTP, or use `sourceType: upload`");
    }
}

const COMPRESSED_IMAGE_URL: Check = Check {
    rule: Rule {
        name: "compressed-image-url",
        severity: Severity::Error,
        explanation: "Finds an image whose URL names a compressed file.\n\n\
            Longhorn takes raw, qcow2 and ISO files as they are, and unpacks nothing.",
        bad: image!(
            "  displayName: talos\n  sourceType: download\n  url: http://nas/talos.raw.xz\n"
        ),
        good: image!(
            "  displayName: talos\n  sourceType: download\n  url: http://nas/talos.qcow2\n"
        ),
    },
    kinds: &[Kind::Image],
    run: compressed_image_url,
};

fn compressed_image_url(image: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let url = image.get("spec.url");
    let path = url.written().and_then(|url| url.split(['?', '#']).next()).unwrap_or_default();
    let ending = path.rsplit('.').next().unwrap_or_default().to_lowercase();
    let packed = ["xz", "gz", "tgz", "bz2", "zst", "zip", "7z"].contains(&ending.as_str());
    if packed && is_backing_image(image) {
        out.at(url.span, format!("Harvester does not unpack `.{ending}` files"))
            .note("the import fails, or makes a disk that cannot boot")
            .help(
                "name a raw, qcow2 or ISO file; if none is published, unpack this one and serve it",
            );
    }
}

const INVALID_SHA512: Check = Check {
    rule: Rule {
        name: "invalid-sha512",
        severity: Severity::Error,
        explanation: "Finds the checksum of an image or a Version that is not a bare SHA-512 in \
            lower case.\n\n\
            An image fails after its download, and a Version is refused.",
        bad: image!("  displayName: debian\n  sourceType: upload\n  checksum: sha256:9f86d081\n"),
        good: image!("  displayName: debian\n  sourceType: upload\n"),
    },
    kinds: &[Kind::Image, Kind::Version],
    run: invalid_sha512,
};

fn invalid_sha512(object: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let (checksum, note) = match object.kind {
        Kind::Version => (object.get("spec.isoChecksum"), super::REFUSED),
        _ if is_backing_image(object) => {
            (object.get("spec.checksum"), "it never matches, so the import fails")
        }
        _ => return,
    };
    let valid = |text: &str| text.len() == 128 && is_hex(text) && text == text.to_lowercase();
    if checksum.text().is_some_and(|text| !valid(text)) {
        out.at(checksum.span, "a checksum must be a SHA-512: 128 lower-case hexadecimal digits")
            .note(note)
            .help("use what `sha512sum` prints, with no prefix, or remove the field");
    }
}

const INVALID_IMAGE_CLASS: Check = Check {
    rule: Rule {
        name: "invalid-image-class",
        severity: Severity::Error,
        explanation: "Finds an image whose class annotation and `targetStorageClassName` \
            differ, or whose class cannot serve it.\n\n\
            Harvester refuses the image. An encrypted clone needs an encrypted class, and \
            another image's class is no template.",
        bad: image!(
            "{name: debian, annotations: {harvesterhci.io/storageClassName: longhorn}}",
            "  displayName: debian
  sourceType: upload
  targetStorageClassName: harvester-longhorn\n"
        ),
        good: image!(
            "  displayName: debian
  sourceType: upload
  targetStorageClassName: harvester-longhorn\n"
        ),
    },
    kinds: &[Kind::Image],
    run: invalid_image_class,
};

fn invalid_image_class(image: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let (annotation, target) = (image.annotation(CLASS), image.get("spec.targetStorageClassName"));
    if annotation.text().zip(target.text()).is_some_and(|(one, other)| one != other) {
        out.at(target.span, "this image names two storage classes")
            .related(annotation.span, "the other")
            .help("remove the annotation; Harvester sets it from this field");
    }
    let class = cluster.resolve(Kind::StorageClass, image, annotation);
    let Some(class) = class.filter(|_| is_backing_image(image)) else { return };
    if let Some(backing) = storage_class::backing_image(class) {
        out.at(annotation.span, "the class of another image cannot be a template")
            .related(backing.span, "its image")
            .help("name a class without `backingImage`, such as `harvester-longhorn`");
    }
    let encrypts = image.get("spec.securityParameters.cryptoOperation").is("encrypt");
    if encrypts && !class.get("parameters.encrypted").is("true") {
        out.at(annotation.span, "an encrypted image needs an encrypted class")
            .related(class.get("metadata.name").span, "not encrypted")
            .help("name a class with `encrypted: \"true\"`");
    }
}
