//! Disk images that Harvester could not import.

use seedbed_model::{Image, ImageSource, Span};
use seedbed_source::Rule;
use seedbed_source::Severity::{Error, Warning};

use super::{Check, Findings};
use crate::survey::Survey;

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[UNSUPPORTED_IMAGE, MISSING_IMAGE_FILE], find: sources },
    Check { rules: &[INVALID_CHECKSUM], find: checksums },
];

const UNSUPPORTED_IMAGE: Rule = Rule {
    name: "unsupported-image",
    severity: Error,
    explanation: "An image is compressed, or in another hypervisor's format.

Harvester imports raw, qcow2 and ISO files as they are. Anything else fails to import, or makes a
disk that does not boot.",
    bad: "harvester:
  images:
    talos: { url: https://example.com/nocloud-amd64.raw.xz }",
    good: "harvester:
  images:
    talos: { url: https://example.com/nocloud-amd64.qcow2 }",
};

const MISSING_IMAGE_FILE: Rule = Rule {
    name: "missing-image-file",
    severity: Warning,
    explanation: "An image's file is not there yet.

The lab can be checked and rendered without it, and `up` needs it when it comes to the upload. The
path is relative to the lab folder.",
    bad: "harvester:
  images:
    truenas: { file: images/missing.iso }",
    good: "harvester:
  images:
    truenas: { file: images/truenas.iso }",
};

fn sources(survey: &Survey, found: &mut Findings) {
    for image in survey.lab.harvester.iter().flat_map(|harvester| &harvester.images) {
        let (span, ending) = ending(image);
        let fault = match ending.as_str() {
            "xz" | "gz" | "zst" | "bz2" | "lz4" | "zip" | "7z" | "tar" | "tgz" => {
                Some(("is compressed", "unpack it"))
            }
            "vmdk" | "vhd" | "vhdx" | "vdi" | "ova" => {
                Some(("is for another hypervisor", "convert it with `qemu-img convert -O qcow2`"))
            }
            _ => None,
        };
        if let Some((fault, cure)) = fault {
            found.add(
                UNSUPPORTED_IMAGE
                    .at(span, format!("the image `{}` {fault}", image.name))
                    .note("Harvester imports only raw, qcow2 and ISO files, as they are")
                    .help(format!("name a qcow2 or raw build, or {cure} and give it as `file`")),
            );
        } else if let ImageSource::File(path) = &image.source
            && (path.is_empty() || !(survey.file_exists)(path))
        {
            found.add(
                MISSING_IMAGE_FILE
                    .at(span, format!("the file of the image `{}` is not there", image.name))
                    .note("`up` would stop at its upload")
                    .help("put it there before `up`; the path is relative to the lab folder"),
            );
        }
    }
}

/// Where an image's source is written, and its file name's extension in lower case.
pub(super) fn ending(image: &Image) -> (Span, String) {
    let (span, path) = match &image.source {
        ImageSource::Url(address) => (address.span, address.url().path()),
        ImageSource::File(path) => (path.span, path.as_str()),
    };
    (span, path.rsplit_once('.').map_or("", |(_, ending)| ending).to_ascii_lowercase())
}

const INVALID_CHECKSUM: Rule = Rule {
    name: "invalid-checksum",
    severity: Error,
    explanation: "An image's `sha512` is not 128 hexadecimal digits in lower case.

Harvester compares it as text, after the whole download, and then fails the import.",
    bad: "harvester:
  images:
    ubuntu:
      sha512: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
    good: "harvester:
  images:
    ubuntu:
      sha512: ee26b0dd4af7e749aa1a8ee3c10ae9923f618980772e473f8819a5d4940e0db27ac185f8a0e1d5f84f88bc887fd67b143732c304cc5fa9ad8e6f57f50028a8ff",
};

fn checksums(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let images = lab.harvester.iter().flat_map(|harvester| &harvester.images);
    for hash in images.filter_map(|image| image.sha512.as_ref()) {
        // People paste `sha512:HASH`, or a whole line of `sha512sum`.
        let runs = hash.split(|letter: char| !letter.is_ascii_hexdigit());
        let digits = runs.max_by_key(|run| run.len()).unwrap_or_default().to_ascii_lowercase();
        let compute = "run `sha512sum` on the image, or leave `sha512` out".to_owned();
        let (message, help) = match digits.len() {
            128 if digits == **hash => continue,
            128 => ("this hash is not bare lower-case hexadecimal", format!("use `{digits}`")),
            64 => ("this is a SHA-256 hash, not SHA-512", compute),
            _ => ("this hash is not 128 hexadecimal digits", compute),
        };
        let note = "the import would fail after the whole download";
        found.add(INVALID_CHECKSUM.at(hash.span, message).note(note).help(help));
    }
}
