//! The download cache, against a mirror on loopback.

mod canned;

use std::fs;
use std::sync::mpsc::Receiver;

use seedbed_drivers::{Checksum, Downloads, Settings};
use sha2::{Digest, Sha256, Sha512};

const URL: &str = "https://upstream.example/v1/file.iso";
const BODY: &str = "0123456789";

/// Gives each answer to one request in turn, and passes on what was asked.
fn mirror(answers: &'static [&'static str]) -> (tempfile::TempDir, Settings, Receiver<String>) {
    let (address, requests) = canned::serve(answers.iter().copied().map(str::to_owned).collect());
    let cache = tempfile::tempdir().expect("a temporary folder");
    let settings = Settings {
        cache: cache.path().to_owned(),
        programs: cache.path().to_owned(),
        mirror: format!("http://{address}/base/").parse().ok(),
        offline: false,
        age_key: cache.path().to_owned(),
    };
    (cache, settings, requests)
}

const WHOLE: &str = "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n0123456789";

fn sha256() -> Checksum {
    Checksum::Sha256(hex::encode(Sha256::digest(BODY)))
}

#[tokio::test]
async fn a_file_is_downloaded_once_and_again_when_corrupt() {
    let (_cache, settings, requests) = mirror(&[WHOLE, WHOLE]);
    let downloads = Downloads::new(&settings);
    let sha512 = Checksum::Sha512(hex::encode(Sha512::digest(BODY)));
    let first = downloads.fetch(URL, Some(&sha512), &|_| {}).await.unwrap();
    assert_eq!(Checksum::Sha256(first.sha256), sha256());
    downloads.fetch(URL, Some(&sha256()), &|_| {}).await.unwrap();
    let asked: Vec<_> = requests.try_iter().collect();
    assert!(
        asked.len() == 1 && asked[0].starts_with("GET /base/upstream.example/v1/file.iso "),
        "{asked:?}"
    );

    fs::write(&first.path, "012345678X").unwrap();
    assert!(downloads.cached(URL, Some(&sha256())).await.unwrap().is_none());
    downloads.fetch(URL, Some(&sha256()), &|_| {}).await.unwrap();
    assert_eq!(fs::read_to_string(first.path).unwrap(), BODY);
}

#[tokio::test]
async fn a_corrupt_file_is_refused_even_where_no_hash_is_expected() {
    let (_cache, settings, _requests) = mirror(&[WHOLE, WHOLE]);
    let downloads = Downloads::new(&settings);
    let first = downloads.fetch(URL, None, &|_| {}).await.unwrap();
    assert!(downloads.cached(URL, None).await.unwrap().is_some());
    fs::write(&first.path, "012345678X").unwrap();
    assert_eq!(downloads.fetch(URL, None, &|_| {}).await.unwrap().sha256, first.sha256);
}

#[tokio::test]
async fn a_wrong_file_never_enters_the_cache() {
    let (_cache, settings, _requests) =
        mirror(&["HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nbad"]);
    let downloads = Downloads::new(&settings);
    let refusal = downloads.fetch(URL, Some(&sha256()), &|_| {}).await.unwrap_err().to_string();
    assert!(refusal.contains(&format!("where {} was expected", sha256())), "{refusal}");
    assert!(!downloads.path(URL).exists());
}

const CUT: &str = "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n0123";
const CUT_WITH_TAG: &str = "HTTP/1.1 200 OK\r\nETag: \"one\"\r\nContent-Length: 10\r\n\r\n0123";
const REST: &str = "HTTP/1.1 206 Partial Content\r\nContent-Range: bytes 4-9/10\r\nContent-Length: 6\r\n\r\n456789";
const AWAY: &str = "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n";

/// Fetches until it succeeds, and gives the number of runs that took and the last request.
async fn fetch_whole(answers: &'static [&'static str], hash: Option<Checksum>) -> (usize, String) {
    let (_cache, settings, requests) = mirror(answers);
    for run in 1..=answers.len() {
        if let Ok(done) = Downloads::new(&settings).fetch(URL, hash.as_ref(), &|_| {}).await {
            assert_eq!(fs::read_to_string(done.path).expect("it is cached"), BODY);
            return (run, requests.try_iter().last().expect("it was asked for"));
        }
    }
    panic!("the download never finished");
}

#[tokio::test]
async fn a_download_cut_half_way_resumes_at_once_or_in_a_later_run() {
    let (runs, last) = fetch_whole(&[CUT, REST], Some(sha256())).await;
    assert!(runs == 1 && last.contains("range: bytes=4-"), "{last}");
    let (runs, last) = fetch_whole(&[CUT, AWAY, REST], Some(sha256())).await;
    assert!(runs == 2 && last.contains("range: bytes=4-"), "{last}");
}

#[tokio::test]
async fn without_a_hash_only_the_servers_word_joins_two_halves() {
    let (_, last) = fetch_whole(&[CUT_WITH_TAG, AWAY, REST], None).await;
    assert!(last.contains("range: bytes=4-") && last.contains("if-range: \"one\""), "{last}");
    // The file has changed since, so the server sends all of it.
    fetch_whole(&[CUT_WITH_TAG, WHOLE], None).await;
    let (_, last) = fetch_whole(&[CUT, WHOLE], None).await;
    assert!(!last.contains("range"), "{last}");
}

#[tokio::test]
async fn a_wrong_first_half_is_fetched_again() {
    const WRONG: &str = "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nXXXX";
    let (runs, last) = fetch_whole(&[WRONG, AWAY, REST, WHOLE], Some(sha256())).await;
    assert!(runs == 2 && !last.contains("range"), "{last}");
}

#[tokio::test]
async fn a_file_larger_than_the_disk_is_refused_before_it_is_written() {
    let (_cache, settings, _requests) =
        mirror(&["HTTP/1.1 200 OK\r\nContent-Length: 900000000000000000\r\n\r\n0123"]);
    let refusal = Downloads::new(&settings).fetch(URL, None, &|_| {}).await.unwrap_err();
    assert!(format!("{refusal:#}").contains("needs 900000000000 MB more"), "{refusal:#}");
}

#[tokio::test]
async fn offline_asks_nobody() {
    let (_cache, settings, requests) = mirror(&[WHOLE]);
    let refusal = Downloads::new(&Settings { offline: true, ..settings })
        .fetch(URL, None, &|_| {})
        .await
        .unwrap_err();
    assert!(format!("{refusal:#}").contains("SEEDBED_OFFLINE"));
    assert!(requests.try_recv().is_err());
}
