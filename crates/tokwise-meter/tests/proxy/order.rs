//! A client that is quicker than the books.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use tokwise::prune::Options;
use tokwise::watch::{Query, Record, Store, Watcher};
use tokwise::{Encoding, Tokwise};
use tokwise_ledger::Labels;
use tokwise_meter::proxy::Proxy;
use tokwise_meter::{Event, Meter};

use crate::rig::{all_to, answer, conversation};
use crate::wire::{self, Message, Upstream};

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A database that takes a while to connect to.
#[derive(Default)]
struct SlowAtFirst {
    is_connected: AtomicBool,
}

impl Store for SlowAtFirst {
    fn recall(&self, _: &Query) -> Result<Option<Record>, Failure> {
        if !self.is_connected.swap(true, Ordering::SeqCst) {
            std::thread::sleep(Duration::from_millis(500));
        }
        Ok(None)
    }

    fn remember(&self, _: &Record) -> Result<(), Failure> {
        Ok(())
    }
}

/// The conversations under which a measuring proxy books four requests that each go on from the one before.
fn conversations(upstream: &Upstream, read_answer: fn(&mut TcpStream)) -> HashSet<String> {
    let chars = Tokwise::new().with_tokenizer(Arc::new(Encoding::Chars));
    let watcher = Watcher::new(chars, Options::off()).with_store(Arc::new(SlowAtFirst::default()));
    let (tell, told) = mpsc::channel();
    let meter = Meter::new(watcher, None).with_listener(Arc::new(move |event| {
        if let Event::Answered(_, outcome) = event {
            tell.send(outcome.conversation.clone()).unwrap();
        }
    }));
    let proxy = Proxy::start("127.0.0.1:0".parse().unwrap(), all_to(&upstream.url), meter, Labels::default()).unwrap();
    let mut connections = Vec::new();
    for turns in 1..=4 {
        let mut connection =
            wire::send(proxy.address(), "/v1/messages", &[], conversation(turns).to_string().as_bytes());
        read_answer(&mut connection);
        connections.push(connection);
    }
    drop(connections);
    proxy.stop(Duration::from_secs(60));

    let booked: Vec<String> = told.try_iter().collect();
    assert_eq!(booked.len(), 4);
    booked.into_iter().collect()
}

#[test]
fn a_conversation_stays_one_however_slowly_its_first_request_is_read() {
    assert_eq!(conversations(&Upstream::sending(answer()), |connection| _ = Message::read(connection)).len(), 1);
}

#[test]
fn so_does_one_whose_client_goes_on_before_each_stream_is_closed() {
    let events = br#"data: {"type":"message_start","message":{"usage":{"input_tokens":1000,"output_tokens":1}}}

data: {"type":"message_delta","usage":{"output_tokens":20}}

data: {"type":"message_stop"}

"#;
    let open_streams = Mutex::new(Vec::new());
    let never_closed = Upstream::start(move |stream| {
        stream.write_all(&wire::stream("identity", &[events])).unwrap();
        open_streams.lock().unwrap().push(stream.try_clone().unwrap());
    });
    let until_the_last_event = |connection: &mut TcpStream| {
        assert!(BufReader::new(connection).lines().any(|line| line.unwrap().contains("message_stop")));
    };
    assert_eq!(conversations(&never_closed, until_the_last_event).len(), 1);
}
