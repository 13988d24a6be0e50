//! A client that is quicker than the books.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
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

#[test]
fn a_measuring_proxy_reads_a_conversation_in_its_order_however_slow_the_first_request_is() {
    let upstream = Upstream::sending(answer());
    let chars = Tokwise::new().with_tokenizer(Arc::new(Encoding::Chars));
    let watcher = Watcher::new(chars, Options::off()).with_store(Arc::new(SlowAtFirst::default()));
    let (tell, told) = mpsc::channel();
    let meter = Meter::new(watcher, None).with_listener(Arc::new(move |event| {
        if let Event::Answered(_, outcome) = event {
            tell.send(outcome.conversation.clone()).unwrap();
        }
    }));
    let proxy = Proxy::start("127.0.0.1:0".parse().unwrap(), all_to(&upstream.url), meter, Labels::default()).unwrap();
    for turns in 1..=4 {
        Message::read(&wire::send(proxy.address(), "/v1/messages", &[], conversation(turns).to_string().as_bytes()));
    }
    proxy.stop(Duration::from_secs(60));

    let conversations: Vec<String> = told.try_iter().collect();
    assert_eq!(conversations, vec![conversations[0].clone(); 4]);
}
