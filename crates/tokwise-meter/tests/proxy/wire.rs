//! Just enough HTTP/1.1 to play a client and an upstream, and to cut a message anywhere.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A request or a response, as far as it arrived.
#[derive(Clone, Debug, Default)]
pub struct Message {
    /// The first line and the headers.
    pub head: String,
    pub body: Vec<u8>,
    /// The connection ended before the body did.
    pub is_cut: bool,
}

impl Message {
    pub fn read(stream: &TcpStream) -> Self {
        let mut reader = BufReader::new(stream);
        let mut message = Self::default();
        while !message.head.ends_with("\r\n\r\n") && reader.read_line(&mut message.head).unwrap_or(0) > 0 {}
        message.is_cut = message.read_body(&mut reader).is_none();
        message
    }

    fn read_body(&mut self, reader: &mut impl BufRead) -> Option<()> {
        if self.header("transfer-encoding").is_none() {
            let length = self.header("content-length").map_or(0, |length| length.parse().unwrap());
            return (reader.take(length).read_to_end(&mut self.body).ok()? as u64 == length).then_some(());
        }
        loop {
            let mut line = String::new();
            reader.read_line(&mut line).ok()?;
            let length = u64::from_str_radix(line.trim(), 16).ok()?;
            reader.take(length).read_to_end(&mut self.body).ok()?;
            reader.read_exact(&mut [0; 2]).ok()?;
            if length == 0 {
                return Some(());
            }
        }
    }

    /// A request's path, or a response's status.
    pub fn second_word(&self) -> &str {
        self.head.split(' ').nth(1).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.filter(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value).next()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }
}

/// Sends a POST, and leaves its answer to be read. Each of `headers` is a whole line.
pub fn send(address: SocketAddr, path: &str, headers: &[&str], body: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let headers: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
    write!(stream, "POST {path} HTTP/1.1\r\nhost: proxy\r\ncontent-length: {}\r\n{headers}\r\n", body.len()).unwrap();
    stream.write_all(body).unwrap();
    stream
}

/// A whole response.
pub fn response(status: u16, headers: &[&str], body: &[u8]) -> Vec<u8> {
    let headers: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
    let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
    [head.as_bytes(), body].concat()
}

/// The start of a streamed response. An empty chunk ends it, and without one it is cut.
pub fn stream(encoding: &str, chunks: &[&[u8]]) -> Vec<u8> {
    let head = format!(
        "HTTP/1.1 200 OK\r\nconnection: close\r\ntransfer-encoding: chunked\r\ncontent-encoding: {encoding}\r\n\r\n"
    );
    let framed = chunks.iter().flat_map(|chunk| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    head.bytes().chain(framed).collect()
}

/// A server on a free loopback port. It answers one request on each connection, and closes it.
pub struct Upstream {
    pub url: String,
    seen: Arc<Mutex<Vec<Message>>>,
}

impl Upstream {
    pub fn start(answer: impl Fn(&mut TcpStream) + Send + 'static) -> Self {
        Self::serve(move |_, stream| answer(stream))
    }

    /// It answers each request with the bytes that `answer` gives for it.
    pub fn answering(answer: impl Fn(&Message) -> Vec<u8> + Send + 'static) -> Self {
        Self::serve(move |request, stream| drop(stream.write_all(&answer(request))))
    }

    fn serve(answer: impl Fn(&Message, &mut TcpStream) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let upstream = Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let seen = upstream.seen.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let request = Message::read(&stream);
                seen.lock().unwrap().push(request.clone());
                answer(&request, &mut stream);
            }
        });
        upstream
    }

    /// It answers every request with these bytes.
    pub fn sending(bytes: Vec<u8>) -> Self {
        Self::start(move |stream| drop(stream.write_all(&bytes)))
    }

    pub fn seen(&self) -> Vec<Message> {
        self.seen.lock().unwrap().clone()
    }
}
