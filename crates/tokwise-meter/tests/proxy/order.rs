//! What waits for what, where the store is slower than the client and the provider.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use tokwise::prune::Options;
use tokwise::watch::{Query, Record, Store, Watcher};
use tokwise_ledger::Labels;
use tokwise_meter::proxy::Proxy;
use tokwise_meter::{Event, Meter};

use crate::rig::{all_to, answer, auto, chars, conversation, eventually, uncached_conversation};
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

/// A database that notes, a while after each write began, how many requests the provider has got.
struct SlowToWrite {
    upstream: Arc<Upstream>,
    /// A write does not end before the provider has this many.
    awaited_requests: usize,
    sent_by_then: Mutex<Vec<usize>>,
}

impl Store for SlowToWrite {
    fn recall(&self, _: &Query) -> Result<Option<Record>, Failure> {
        Ok(None)
    }

    fn remember(&self, _: &Record) -> Result<(), Failure> {
        std::thread::sleep(Duration::from_millis(200));
        let sent = eventually(|| Some(self.upstream.seen().len()).filter(|&sent| sent >= self.awaited_requests));
        self.sent_by_then.lock().unwrap().push(sent);
        Ok(())
    }
}

fn start(upstream: &str, meter: Meter) -> Proxy {
    Proxy::start("127.0.0.1:0".parse().unwrap(), all_to(upstream), meter, Labels::default()).unwrap()
}

/// The conversations under which a measuring proxy books four requests that each go on from the one before.
fn conversations(upstream: &Upstream, read_answer: fn(&mut TcpStream)) -> HashSet<String> {
    let watcher = Watcher::new(chars(), Options::off()).with_store(Arc::new(SlowAtFirst::default()));
    let (tell, told) = mpsc::channel();
    let meter = Meter::new(watcher, None).with_listener(Arc::new(move |event| {
        if let Event::Answered(_, outcome) = event {
            tell.send(outcome.conversation.clone()).unwrap();
        }
    }));
    let proxy = start(&upstream.url, meter);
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

#[test]
fn a_new_clearing_is_stored_before_its_request_leaves_and_any_other_record_before_the_answer_comes() {
    for (body, sent_before_it_is_stored) in [(uncached_conversation(4), 0), (conversation(1), 1)] {
        let upstream = Arc::new(Upstream::sending(answer()));
        let url = upstream.url.clone();
        let store = Arc::new(SlowToWrite {
            upstream,
            awaited_requests: sent_before_it_is_stored,
            sent_by_then: Mutex::default(),
        });
        let meter = Meter::new(Watcher::new(chars(), auto()).with_store(store.clone()), None);
        let proxy = start(&url, meter);
        Message::read(&wire::send(proxy.address(), "/v1/messages", &[], body.to_string().as_bytes()));
        assert_eq!(store.sent_by_then.lock().unwrap().first(), Some(&sent_before_it_is_stored));
        proxy.stop(Duration::from_secs(60));
    }
}
