//! Answers reach the client byte for byte, and their usage reaches the books, however they are packed or cut.

use std::io::{Read, Write};
use std::sync::mpsc::channel;

use crate::rig::{Rig, all_to, answer, auto, conversation};
use crate::wire::{self, Message, Upstream};

const START: &[u8] =
    b"event: message_start\ndata: {\"type\":\"message_start\",\"message\":{\"model\":\"claude-opus-4-6\",\
    \"usage\":{\"input_tokens\":1000,\"output_tokens\":1}}}\n\n";
const END: &[u8] = b"event: message_delta\ndata: {\"type\":\"message_delta\",\"delta\":{\"stop_reason\":\"end_turn\"},\
    \"usage\":{\"output_tokens\":20}}\n\nevent: message_stop\ndata: {\"type\":\"message_stop\"}\n\n";
const ERROR: &[u8] = b"event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}\n\n";

/// Packs the bytes and flushes them. Unless `is_finished`, the end of the format is missing.
fn packed(encoding: &str, bytes: &[u8], is_finished: bool) -> Vec<u8> {
    let mut out = Vec::new();
    let mut encoder: Box<dyn Write> = match encoding {
        "gzip" => Box::new(flate2::write::GzEncoder::new(&mut out, Default::default())),
        "deflate" => Box::new(flate2::write::ZlibEncoder::new(&mut out, Default::default())),
        "zstd" => Box::new(zstd::Encoder::new(&mut out, 0).unwrap().auto_finish()),
        _ => Box::new(&mut out),
    };
    encoder.write_all(bytes).and_then(|()| encoder.flush()).unwrap();
    if is_finished {
        drop(encoder);
    } else {
        std::mem::forget(encoder);
    }
    out
}

#[test]
fn a_packed_stream_passes_as_it_came_and_is_booked() {
    let whole = |encoding| (encoding, packed(encoding, &[START, END].concat(), true));
    let in_two_frames = |encoding| (encoding, [packed(encoding, START, true), packed(encoding, END, true)].concat());
    let answers =
        ["identity", "gzip", "deflate", "zstd"].map(whole).into_iter().chain(["gzip", "zstd"].map(in_two_frames));
    for (encoding, bytes) in answers {
        let (first, second) = bytes.split_at(9);
        let rig = Rig::measuring(&Upstream::sending(wire::stream(encoding, &[first, second, b""])));
        let got = rig.ask(&conversation(0));
        assert_eq!((got.header("content-encoding"), &got.body, got.is_cut), (Some(encoding), &bytes, false));
        let books = rig.end().books;
        assert_eq!((books.input_tokens, books.output_tokens), (Some(1_000), Some(20)), "{encoding}");
    }
}

#[test]
fn a_cut_stream_stays_cut_and_is_booked_with_its_input() {
    for encoding in ["identity", "gzip", "deflate", "zstd"] {
        let bytes = packed(encoding, &[START, ERROR].concat(), false);
        let rig = Rig::measuring(&Upstream::sending(wire::stream(encoding, &[&bytes])));
        let got = rig.ask(&conversation(0));
        assert_eq!((got.body, got.is_cut), (bytes, true), "{encoding}");
        let books = rig.end().books;
        assert_eq!(
            (books.input_tokens, books.output_tokens, books.cut_short_requests),
            (Some(1_000), None, 1),
            "{encoding}"
        );
    }
}

#[test]
fn a_cut_stream_loses_none_of_its_last_bytes() {
    // The long one outgrows the sockets' buffers, so the cut comes while the client is still behind.
    let long = b": ping\n\n".repeat(1 << 20);
    for (filler, times) in [(&b": ping\n\n"[..], 50), (&long, 2)] {
        let rig = Rig::measuring(&Upstream::sending(wire::stream("identity", &[START, filler, ERROR])));
        for _ in 0..times {
            let got = rig.ask(&conversation(0));
            assert!(got.is_cut && got.body == [START, filler, ERROR].concat(), "only {} bytes came", got.body.len());
        }
        rig.stop();
    }
}

#[test]
fn an_event_passes_at_once_and_a_client_that_leaves_ends_the_request() {
    let (ended, has_ended) = channel();
    let rig = Rig::measuring(&Upstream::start(move |stream| {
        stream.write_all(&wire::stream("identity", &[START])).unwrap();
        ended.send(stream.read(&mut [0]).unwrap_or(0)).unwrap();
    }));
    let mut client = wire::send(rig.proxy.address(), "/v1/messages", &[], conversation(0).to_string().as_bytes());
    let mut got = Vec::new();
    while !got.ends_with(START) {
        let mut byte = [0];
        client.read_exact(&mut byte).unwrap();
        got.extend(byte);
    }
    drop(client);
    assert_eq!(has_ended.recv_timeout(std::time::Duration::from_secs(60)), Ok(0));
    assert_eq!(rig.end().books.cut_short_requests, 1);
}

#[test]
fn an_error_passes_as_it_came_is_not_retried_and_is_not_booked() {
    for status in [307, 400, 429, 529] {
        let upstream = Upstream::sending(wire::response(status, &["retry-after: 7", "location: /elsewhere"], b"no"));
        let rig = Rig::measuring(&upstream);
        let got = rig.ask(&conversation(0));
        assert_eq!(
            (got.second_word(), got.header("retry-after"), &*got.text()),
            (&*status.to_string(), Some("7"), "no")
        );
        assert_eq!((upstream.seen().len(), rig.end().books.requests), (1, 0));
    }
}

#[test]
fn a_dead_upstream_gives_an_error_in_the_apis_own_shape_and_no_key() {
    // A socket that is bound and does not listen refuses connections, and no other test can take its port.
    let dead = tokio::net::TcpSocket::new_v4().unwrap();
    dead.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let rig = Rig::with_upstreams(all_to(&format!("http://{}", dead.local_addr().unwrap())), auto());
    let shapes = [
        ("/v1/messages", "api_error"),
        ("/v1/responses", "server_error"),
        ("/v1beta/models/m:generateContent?key=secret", "UNAVAILABLE"),
    ];
    for (path, shape) in shapes {
        let got = rig.post(path, &[], "{}");
        assert_eq!(got.second_word(), "502");
        assert!(got.text().contains(shape) && !got.text().contains("secret"), "{}", got.text());
    }
    assert_eq!(rig.end().books.requests, 0);
}

#[test]
fn an_upstream_that_hangs_up_without_an_answer_may_have_billed() {
    let rig = Rig::measuring(&Upstream::sending(Vec::new()));
    assert_eq!(rig.ask(&conversation(0)).second_word(), "502");
    assert_eq!(rig.end().books.unreported_requests, 1);
}

#[test]
fn a_body_past_the_limit_passes_unchanged_and_its_usage_is_booked() {
    let mut body = conversation(4).to_string().into_bytes();
    body.resize((64 << 20) + 1, b' ');
    let packed_body = packed("zstd", &body, true);
    for (encoding, body) in [("content-encoding: identity", body), ("content-encoding: zstd", packed_body)] {
        let upstream = Upstream::sending(answer());
        let rig = Rig::with_policy(&upstream, auto());
        assert_eq!(rig.post("/v1/messages", &[encoding], &body).second_word(), "200");
        let [Message { body: arrived, .. }] = &upstream.seen()[..] else { panic!("expected one request") };
        assert!(*arrived == body, "{encoding}");

        let ended = rig.end();
        assert_eq!(
            ended.notices,
            ["a request passes unchanged and unmeasured, since it is larger than the limit of 64 MiB"]
        );
        assert_eq!(ended.books.input_tokens, Some(1_000));
    }
}
