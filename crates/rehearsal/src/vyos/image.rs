//! VyOS's ISO: a real ISO 9660 image (ECMA-119), laid out as live-build does it, of placeholders.

use crate::internet::placeholder::Placeholder;

const SECTOR: usize = 2048;
/// The sectors of the root folder, of `live`, and of the first file.
const ROOT: usize = 18;
const LIVE: usize = 19;
const FILES: usize = 20;

pub(crate) fn download(release: &str, name: &str) -> Option<Vec<u8>> {
    (name == format!("vyos-{release}-generic-amd64.iso")).then(|| iso(release))
}

pub(super) fn iso(release: &str) -> Vec<u8> {
    let files = [
        ("FILESYSTEM.PACKAGES;1", b"vyos-1x\n".to_vec()),
        ("FILESYSTEM.SQUASHFS;1", Placeholder::VyosRootfs(release.into()).bytes()),
        // Links, which are empty without Rock Ridge.
        ("INITRD.IMG;1", Vec::new()),
        ("INITRD_IMG_6_6.79_VYOS;1", Placeholder::VyosInitrd(release.into()).bytes()),
        ("VMLINUZ.;1", Vec::new()),
        ("VMLINUZ_6_6.79_VYOS;1", Placeholder::VyosKernel(release.into()).bytes()),
    ];
    let folder = |name, sector| record(name, sector, SECTOR, true);
    let mut live = [folder("\0", LIVE), folder("\x01", ROOT)].concat();
    let mut contents = Vec::new();
    for (name, bytes) in files {
        live.extend(record(name, FILES + contents.len() / SECTOR, bytes.len(), false));
        contents.extend(padded(bytes));
    }
    let mut primary = b"\x01CD001\x01".to_vec();
    primary.resize(156, 0);
    primary.extend(folder("\0", ROOT));
    let root = [folder("\0", ROOT), folder("\x01", ROOT), folder("LIVE", LIVE)].concat();
    let parts = [vec![0; 16 * SECTOR], primary, b"\xffCD001\x01".to_vec(), root, live, contents];
    parts.into_iter().flat_map(padded).collect()
}

fn padded(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.resize(bytes.len().next_multiple_of(SECTOR), 0);
    bytes
}

fn record(name: &str, sector: usize, size: usize, is_folder: bool) -> Vec<u8> {
    let both_ways = |number: usize| {
        let number = u32::try_from(number).unwrap_or_default();
        [number.to_le_bytes(), number.to_be_bytes()].concat()
    };
    let byte = |number: usize| u8::try_from(number).unwrap_or_default();
    let length = (33 + name.len()).next_multiple_of(2);
    let flags_to_name = [u8::from(is_folder) << 1, 0, 0, 1, 0, 0, 1, byte(name.len())];
    let (sector, size, date) = (both_ways(sector), both_ways(size), [0; 7]);
    let mut record =
        [&[byte(length), 0][..], &sector, &size, &date, &flags_to_name, name.as_bytes()].concat();
    record.resize(length, 0);
    record
}
