//! `seedbed fetch`, against the mirror of a rehearsal.

use seedbed_testkit::need;

use crate::support::{Lab, practice_lab};

#[test]
fn fills_the_cache_for_a_run_that_downloads_nothing() {
    need!(practice_lab());
    Lab::example("minimal").rehearse(None, |lab| {
        let offline = "--offline fetch --format json";
        assert!(lab.seedbed(offline).failure_of("download/harvester").contains("--offline"));
        lab.seedbed("fetch").ok();
        assert!(lab.read("lab.lock").contains("-amd64.iso"));
        assert!(lab.read("lab.lock").contains("\nschematics:"));
        assert_eq!(lab.seedbed(offline).ok().changed(), [""; 0]);

        let cache = walkdir::WalkDir::new(std::env::var_os("SEEDBED_CACHE").unwrap());
        let mut files = cache.into_iter().flatten().map(walkdir::DirEntry::into_path);
        let iso = files.find(|path| path.extension().is_some_and(|end| end == "iso")).unwrap();
        let sound = std::fs::read(&iso).unwrap();
        std::fs::write(&iso, &sound[1..]).unwrap();
        lab.seedbed(offline).exits(1).says("is missing from the cache, or corrupt");
        assert_eq!(lab.seedbed("fetch --format json").ok().changed(), ["download/harvester"]);
        assert!(std::fs::read(&iso).unwrap() == sound);

        lab.seedbed("--offline up --yes --until install/hci").ok();
        lab.seedbed("doctor").ok();
    });
}
