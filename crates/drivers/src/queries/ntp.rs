//! One SNTP exchange (RFC 4330).

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};

const SECONDS_FROM_1900_TO_1970: u64 = 2_208_988_800;
const VERSION_4_CLIENT: u8 = 0x23;
const SERVER_MODE: u8 = 4;
const LEAP_UNSYNCHRONISED: u8 = 3;

/// How many milliseconds this host's clock is ahead of the server's.
pub async fn skew(server: Ipv4Addr) -> Result<i64> {
    let began = now();
    let request = || [&[VERSION_4_CLIENT][..], &[0; 39], &now().to_be_bytes()].concat();
    let ours = |reply: &[u8]| {
        let (reply, arrived) = (reply.first_chunk::<48>()?, now());
        let [.., sent, received, answered]: [u64; 6] =
            std::array::from_fn(|word| u64::from_be_bytes(reply.as_chunks().0[word]));
        // The server repeats our own time, which ties its reply to a request of this exchange.
        let is_ours = sent.wrapping_sub(began) <= arrived.wrapping_sub(began);
        let ahead = between(received, sent).midpoint(between(answered, arrived));
        (is_ours && reply[0] & 7 == SERVER_MODE).then_some((reply[0] >> 6, reply[1], ahead))
    };
    let (leap, stratum, ahead) =
        super::exchange(SocketAddrV4::new(server, 123), request, ours).await?;
    ensure!(
        leap != LEAP_UNSYNCHRONISED && (1..16).contains(&stratum),
        "{server} answers, but says that its clock is not synchronised"
    );
    Ok(ahead)
}

/// Seconds since 1900 in the upper half, and their fraction in the lower. It wraps in 2036.
fn now() -> u64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let fraction = (u64::from(since.subsec_nanos()) << 32) / 1_000_000_000;
    ((since.as_secs() + SECONDS_FROM_1900_TO_1970) << 32) | fraction
}

/// In milliseconds, and right across the wrap.
fn between(earlier: u64, later: u64) -> i64 {
    ((later.wrapping_sub(earlier).cast_signed() >> 16) * 1000) >> 16
}
