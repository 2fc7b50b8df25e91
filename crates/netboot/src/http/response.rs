//! Writes a response, with a file's bytes going from the page cache straight to the socket.

use std::fs::File;
use std::io::{self, Write};
use std::net::TcpStream;
use std::ops::Range;

use super::request::{Request, Wanted};
use crate::armed::Arming;
use crate::download::Download;
use crate::files::Opened;
use crate::state::State;

/// How much is sent between looks at whether the machine is still armed.
const SLICE: u64 = 2 << 20;

#[derive(Clone, Copy)]
pub(super) enum Status {
    Ok,
    Partial,
    BadRequest,
    Forbidden,
    NotFound,
    WrongMethod,
    TooLarge,
    BeyondTheEnd,
    ServerError,
}

impl Status {
    fn line(self) -> &'static str {
        match self {
            Self::Ok => "200 OK",
            Self::Partial => "206 Partial Content",
            Self::BadRequest => "400 Bad Request",
            Self::Forbidden => "403 Forbidden",
            Self::NotFound => "404 Not Found",
            Self::WrongMethod => "405 Method Not Allowed",
            Self::TooLarge => "413 Content Too Large",
            Self::BeyondTheEnd => "416 Range Not Satisfiable",
            Self::ServerError => "500 Internal Server Error",
        }
    }
}

/// The status is for the client, and the reason for the event.
pub(super) struct Refusal {
    pub(super) status: Status,
    pub(super) why: String,
}

impl Refusal {
    pub(super) fn new(status: Status, why: impl Into<String>) -> Self {
        Self { status, why: why.into() }
    }
}

pub(super) enum Content<'a> {
    File(Opened),
    Memory(&'a [u8]),
}

impl Content<'_> {
    fn size(&self) -> u64 {
        match self {
            Self::File(opened) => opened.size,
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// Sends some of `range`, and says how much.
    fn send(&self, mut stream: &TcpStream, range: Range<u64>) -> io::Result<usize> {
        let length = usize::try_from(SLICE.min(range.end - range.start)).unwrap_or(usize::MAX);
        match self {
            Self::File(opened) => send_file(stream, &opened.file, range.start, length),
            Self::Memory(bytes) => {
                let start = usize::try_from(range.start).map_err(io::Error::other)?;
                stream.write_all(&bytes[start..start + length]).map(|()| length)
            }
        }
    }
}

#[cfg(target_os = "linux")]
fn send_file(stream: &TcpStream, file: &File, start: u64, length: usize) -> io::Result<usize> {
    loop {
        match nix::sys::sendfile::sendfile64(stream, file, Some(&mut start.cast_signed()), length) {
            Err(nix::errno::Errno::EINTR) => {}
            sent => return Ok(sent?),
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn send_file(mut stream: &TcpStream, file: &File, start: u64, length: usize) -> io::Result<usize> {
    let mut buffer = vec![0; length];
    let read = std::os::unix::fs::FileExt::read_at(file, &mut buffer, start)?;
    stream.write_all(&buffer[..read]).map(|()| read)
}

/// A response with no body.
pub(super) fn send_status(
    stream: &TcpStream,
    request: Option<&Request>,
    status: Status,
) -> io::Result<()> {
    let allow = if let Status::WrongMethod = status { "Allow: GET, HEAD\r\n" } else { "" };
    send_head(stream, request, status, 0, allow)
}

/// Answers a GET or a HEAD. After an error the connection must be closed.
pub(super) fn send_content(
    stream: &TcpStream,
    request: &Request,
    content: &Content<'_>,
    download: Option<Download>,
    arming: Option<&Arming>,
    state: &State,
) -> io::Result<()> {
    let size = content.size();
    let (status, range, content_range) = match request.wanted(size) {
        Wanted::Whole => (Status::Ok, 0..size, String::new()),
        Wanted::Part(range) => {
            let header =
                format!("Content-Range: bytes {}-{}/{size}\r\n", range.start, range.end - 1);
            (Status::Partial, range, header)
        }
        Wanted::BeyondTheEnd => {
            let header = format!("Content-Range: bytes */{size}\r\n");
            return send_head(stream, Some(request), Status::BeyondTheEnd, 0, &header);
        }
    };
    let headers = format!(
        "{content_range}Content-Type: {}\r\nAccept-Ranges: bytes\r\nCache-Control: no-store\r\n",
        content_type(&request.path)
    );
    send_head(stream, Some(request), status, range.end - range.start, &headers)?;
    if request.is_head() {
        return Ok(());
    }
    if let Some(download) = &download {
        download.started(state, size);
    }
    let mut left = range.clone();
    let result = send_range(stream, content, &mut left, arming);
    if let Some(download) = download {
        let sent = left.start - range.start;
        match &result {
            Ok(()) if range.end == size => download.delivered(state),
            Ok(()) => download.took_part(state, sent),
            Err(error) => download.aborted(state, sent, error),
        }
    }
    result
}

fn send_range(
    stream: &TcpStream,
    content: &Content<'_>,
    left: &mut Range<u64>,
    arming: Option<&Arming>,
) -> io::Result<()> {
    while !left.is_empty() {
        if arming.is_some_and(Arming::has_ended) {
            return Err(io::Error::other("it is no longer armed"));
        }
        match content.send(stream, left.clone())? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            sent => left.start += sent as u64,
        }
    }
    Ok(())
}

fn send_head(
    mut stream: &TcpStream,
    request: Option<&Request>,
    status: Status,
    length: u64,
    headers: &str,
) -> io::Result<()> {
    let keep_alive = request.is_some_and(|request| request.keep_alive);
    let head = format!(
        "HTTP/1.1 {}\r\nContent-Length: {length}\r\nConnection: {}\r\n{headers}\r\n",
        status.line(),
        if keep_alive { "keep-alive" } else { "close" }
    );
    stream.write_all(head.as_bytes())
}

/// UEFI HTTP boot goes by this before it looks at the name (EDK2, `HttpBootSupport.c`).
fn content_type(path: &str) -> &'static str {
    match path.rsplit_once('.') {
        Some((_, "efi")) => "application/efi",
        _ => "application/octet-stream",
    }
}
