//! A file as numbered data packets.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::net::UdpSocket;

use super::packet::DATA;
use crate::files::Opened;

const HEADER: u16 = 4;
/// As many of the largest blocks as fit one UDP datagram, rounded down.
const LARGEST_BUNDLE: usize = 32;

pub(super) struct Blocks {
    reader: BufReader<File>,
    position: u64,
    size: u64,
    block: u16,
    /// The packets of one window, end to end.
    packets: Vec<u8>,
    /// The first block of that window.
    first: u64,
    can_bundle: bool,
}

impl Blocks {
    pub(super) fn new(Opened { file, size }: Opened, block: u16, socket: &UdpSocket) -> Self {
        let reader = BufReader::with_capacity(64 << 10, file);
        let can_bundle = bundles::exist(socket);
        Self { reader, position: 0, size, block, packets: Vec::new(), first: 0, can_bundle }
    }

    /// A window crosses the kernel in bundles, which are cut into packets on the way out.
    pub(super) fn send(&mut self, socket: &UdpSocket, first: u64, last: u64) -> io::Result<()> {
        // A window that must be sent again may have met a NIC that loses bundles in silence.
        self.can_bundle &= first != self.first;
        self.first = first;
        self.packets.clear();
        (first..=last).try_for_each(|number| self.append(number))?;
        let length = HEADER + self.block;
        for bundle in self.packets.chunks(LARGEST_BUNDLE * usize::from(length)) {
            // Linux refuses a bundle on a NIC without checksum offload, or a path with a lower MTU.
            if self.can_bundle && bundle.len() > length.into() {
                if bundles::send(socket, bundle, length) {
                    continue;
                }
                self.can_bundle = false;
            }
            bundle.chunks(length.into()).try_for_each(|packet| socket.send(packet).map(drop))?;
        }
        Ok(())
    }

    fn append(&mut self, number: u64) -> io::Result<()> {
        let start = (number - 1) * u64::from(self.block);
        if start != self.position {
            self.reader.seek(SeekFrom::Start(start))?;
        }
        let length = u16::try_from(self.size - start).unwrap_or(self.block).min(self.block);
        let [high, low] = on_the_wire(number).to_be_bytes();
        self.packets.extend([0, DATA, high, low]);
        let data = self.packets.len();
        self.packets.resize(data + usize::from(length), 0);
        self.reader.read_exact(&mut self.packets[data..])?;
        self.position = start + u64::from(length);
        Ok(())
    }
}

/// Block numbers wrap round to 0, so a file may be of any size.
#[expect(clippy::cast_possible_truncation)]
pub(super) fn on_the_wire(number: u64) -> u16 {
    number as u16
}

#[cfg(target_os = "linux")]
mod bundles {
    use std::io::IoSlice;
    use std::net::UdpSocket;
    use std::os::fd::AsRawFd;

    use nix::sys::socket::{ControlMessage, MsgFlags, getsockopt, sendmsg, sockopt};

    /// Before 4.18, Linux would not refuse a bundle, but send it as one huge packet.
    pub(super) fn exist(socket: &UdpSocket) -> bool {
        getsockopt(socket, sockopt::UdpGsoSegment).is_ok()
    }

    pub(super) fn send(socket: &UdpSocket, bundle: &[u8], each: u16) -> bool {
        let (parts, cut) = ([IoSlice::new(bundle)], [ControlMessage::UdpGsoSegments(&each)]);
        sendmsg::<()>(socket.as_raw_fd(), &parts, &cut, MsgFlags::empty(), None).is_ok()
    }
}

#[cfg(not(target_os = "linux"))]
mod bundles {
    use std::net::UdpSocket;

    pub(super) fn exist(_: &UdpSocket) -> bool {
        false
    }

    pub(super) fn send(_: &UdpSocket, _: &[u8], _: u16) -> bool {
        false
    }
}
