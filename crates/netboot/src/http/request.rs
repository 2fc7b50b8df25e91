//! Reads a request, within limits.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use httparse::Status::Complete;
use percent_encoding::percent_decode_str;

use super::response::{Refusal, Status};

const LONGEST_HEAD: u64 = 16 << 10;
const MOST_HEADERS: usize = 64;
const LONGEST_BODY: u64 = 1 << 20;

pub(super) struct Request {
    pub(super) method: String,
    /// Decoded, and without its query.
    pub(super) path: String,
    /// Never after a body, so that one which is left unread cannot pass for the next request.
    pub(super) keep_alive: bool,
    pub(super) expects_continue: bool,
    range: Option<String>,
    body: Body,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Body {
    Length(u64),
    Chunked,
}

/// The part of a file that a request asks for.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Wanted {
    Whole,
    Part(Range<u64>),
    BeyondTheEnd,
}

impl Request {
    /// Reads up to the body. It gives `None` if the client leaves, or never asks.
    pub(super) fn read(reader: &mut impl BufRead) -> Result<Option<Self>, Refusal> {
        let mut head = Vec::new();
        let mut limited = reader.take(LONGEST_HEAD);
        while !(head.ends_with(b"\n\r\n") || head.ends_with(b"\n\n")) {
            match limited.read_until(b'\n', &mut head) {
                Ok(1..) => {}
                _ if head.is_empty() => return Ok(None),
                _ => return Err(malformed("is unfinished, or its headers are over 16 KiB")),
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut parsed = httparse::Request::new(&mut headers);
        let (Ok(Complete(_)), Some(method), Some(target)) =
            (parsed.parse(&head), parsed.method, parsed.path)
        else {
            return Err(malformed("is malformed"));
        };
        let header = |name: &str| {
            let found = parsed.headers.iter().find(|one| one.name.eq_ignore_ascii_case(name))?;
            Some(String::from_utf8_lossy(found.value).to_ascii_lowercase())
        };
        let body = match (header("transfer-encoding").as_deref(), header("content-length")) {
            (None, None) => Body::Length(0),
            (None, Some(length)) => {
                Body::Length(length.parse().map_err(|_| malformed("has a bad Content-Length"))?)
            }
            (Some("chunked"), _) => Body::Chunked,
            (Some(_), _) => return Err(malformed("has an unknown Transfer-Encoding")),
        };
        let path = target.split('?').next().unwrap_or_default();
        Ok(Some(Self {
            method: method.to_owned(),
            path: percent_decode_str(path).decode_utf8_lossy().into_owned(),
            keep_alive: parsed.version == Some(1)
                && body == Body::Length(0)
                && header("connection").is_none_or(|value| !value.contains("close")),
            expects_continue: header("expect").is_some_and(|value| value == "100-continue"),
            // No validator is ever given out, so none can match (RFC 9110, 13.1.5).
            range: header("range").filter(|_| header("if-range").is_none()),
            body,
        }))
    }

    pub(super) fn is_head(&self) -> bool {
        self.method == "HEAD"
    }

    pub(super) fn wanted(&self, size: u64) -> Wanted {
        self.range.as_deref().and_then(|range| one_range(range, size)).unwrap_or(Wanted::Whole)
    }

    pub(super) fn read_body(&self, reader: &mut impl BufRead) -> Result<Vec<u8>, Refusal> {
        let mut body = Vec::new();
        if let Body::Length(length) = self.body {
            read_more(reader, length, &mut body)?;
            return Ok(body);
        }
        loop {
            let Ok(Complete((_, length))) = httparse::parse_chunk_size(&read_line(reader)?) else {
                return Err(malformed("has a malformed chunk"));
            };
            if length == 0 {
                return Ok(body);
            }
            read_more(reader, length, &mut body)?;
            if read_line(reader)? != b"\r\n" {
                return Err(malformed("has a malformed chunk"));
            }
        }
    }
}

/// RFC 9110, 14.1.2. Several ranges, or a malformed one, give `None` and so the whole file.
fn one_range(header: &str, size: u64) -> Option<Wanted> {
    let range = match header.strip_prefix("bytes=")?.split_once('-')? {
        ("", length) => size.saturating_sub(length.parse().ok()?)..size,
        (first, "") => first.parse().ok()?..size,
        (first, last) => {
            let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
            (first <= last).then_some(first..last.saturating_add(1).min(size))?
        }
    };
    Some(if range.is_empty() { Wanted::BeyondTheEnd } else { Wanted::Part(range) })
}

fn read_more(reader: &mut impl Read, length: u64, body: &mut Vec<u8>) -> Result<(), Refusal> {
    if length > LONGEST_BODY - body.len() as u64 {
        return Err(Refusal::new(Status::TooLarge, "its report is over 1 MiB"));
    }
    match io::copy(&mut reader.take(length), body) {
        Ok(copied) if copied == length => Ok(()),
        _ => Err(malformed("is unfinished")),
    }
}

fn read_line(reader: &mut impl BufRead) -> Result<Vec<u8>, Refusal> {
    let mut line = Vec::new();
    reader.take(1024).read_until(b'\n', &mut line).map_err(|_| malformed("is unfinished"))?;
    Ok(line)
}

fn malformed(how: &str) -> Refusal {
    Refusal::new(Status::BadRequest, format!("its HTTP request {how}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_of_a_hundred_bytes() {
        for (header, expected) in [
            ("bytes=0-0", Some(Wanted::Part(0..1))),
            ("bytes=90-", Some(Wanted::Part(90..100))),
            ("bytes=90-18446744073709551615", Some(Wanted::Part(90..100))),
            ("bytes=-10", Some(Wanted::Part(90..100))),
            ("bytes=-500", Some(Wanted::Part(0..100))),
            ("bytes=100-", Some(Wanted::BeyondTheEnd)),
            ("bytes=200-300", Some(Wanted::BeyondTheEnd)),
            ("bytes=-0", Some(Wanted::BeyondTheEnd)),
            ("bytes=5-4", None),
            ("bytes=0-1,5-6", None),
            ("bytes=-", None),
            ("lines=1-2", None),
        ] {
            assert_eq!(one_range(header, 100), expected, "{header}");
        }
    }
}
