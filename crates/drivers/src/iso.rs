//! Takes one file out of an ISO 9660 image (ECMA-119).

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const SECTOR: u32 = 2048;
const PRIMARY_DESCRIPTOR: u32 = 16;
const ROOT_RECORD: usize = 156;
/// Far above any kernel or initrd. It keeps a damaged image from taking all memory.
const LARGEST: u32 = 1 << 30;

struct Record {
    name: String,
    sector: u32,
    size: u32,
}

/// The largest file in a top-level `folder` whose name begins with `start`, in either case.
///
/// Plain ISO names are cut short and numbered, and a link is an empty file, so no more is certain.
pub fn read_largest(image: &Path, folder: &str, start: &str) -> Result<Vec<u8>> {
    let find = || {
        let file = File::open(image)?;
        let descriptor = read(&file, PRIMARY_DESCRIPTOR, SECTOR)?;
        ensure!(descriptor.starts_with(b"\x01CD001"), "it is not an ISO image");
        let root = Record::parse(&descriptor[ROOT_RECORD..]).context("it has no root folder")?;
        let found = list(&file, &root)?.into_iter().find(|record| record.name == folder);
        let files = list(&file, &found.context("it has no such folder")?)?.into_iter();
        let largest = files.filter(|file| file.name.starts_with(start)).max_by_key(|it| it.size);
        let Record { sector, size, .. } = largest.context("it has no such file")?;
        read(&file, sector, size)
    };
    find().with_context(|| format!("cannot read {folder}/{start} from {}", image.display()))
}

fn list(file: &File, folder: &Record) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    // A record never crosses into the next sector; zeros fill the gap.
    for mut rest in read(file, folder.sector, folder.size)?.chunks(SECTOR as usize) {
        while let Some(&length @ 1..) = rest.first() {
            let (record, next) = rest.split_at_checked(length.into()).unwrap_or_default();
            records.push(Record::parse(record).context("a folder is damaged")?);
            rest = next;
        }
    }
    Ok(records)
}

fn read(file: &File, sector: u32, size: u32) -> Result<Vec<u8>> {
    ensure!(size <= LARGEST, "it claims a file of {size} bytes, and the limit is {LARGEST}");
    let mut bytes = vec![0; size as usize];
    file.read_exact_at(&mut bytes, u64::from(sector) * u64::from(SECTOR))
        .context("it is cut short")?;
    Ok(bytes)
}

impl Record {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let number = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let name = bytes.get(33..33 + usize::from(*bytes.get(32)?))?;
        let name = String::from_utf8_lossy(name).to_lowercase();
        Some(Self { name, sector: number(2)?, size: number(10)? })
    }
}
