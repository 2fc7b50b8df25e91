//! A web server on loopback that knows its answers beforehand.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::mpsc::{Receiver, channel};

/// Gives each answer to one request in turn, and passes on what was asked, with its body last.
pub(crate) fn serve(answers: Vec<String>) -> (SocketAddr, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let address = listener.local_addr().expect("it is bound");
    let (asked, requests) = channel();
    std::thread::spawn(move || {
        for (answer, mut stream) in answers.iter().zip(listener.incoming().flatten()) {
            let mut reader = BufReader::new(&stream);
            let lines = reader.by_ref().lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let length =
                head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
            let mut request = head.join("\n") + "\n";
            let _ = reader.take(length.unwrap_or(0)).read_to_string(&mut request);
            let _ = asked.send(request);
            let _ = stream.write_all(answer.as_bytes());
        }
    });
    (address, requests)
}
