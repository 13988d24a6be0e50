//! The records of this process, bounded by their size.

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

use super::{Keys, Query, Record};

const MOST_BYTES: u64 = 16 << 20;
const MOST_RECORDS: usize = 4096;
/// A record must fit into one shard, so their number does not grow with the processor's cores.
const SHARDS: usize = 4;

pub(super) struct Recent {
    by_head: Cache<u64, Record, BySize>,
    /// The head of the newest record with each tail, and with each root.
    by_tail: Cache<u64, u64>,
    by_root: Cache<u64, u64>,
}

#[derive(Clone)]
struct BySize;

impl Weighter<u64, Record> for BySize {
    fn weight(&self, _: &u64, record: &Record) -> u64 {
        record.size() as u64
    }
}

impl Recent {
    pub fn new() -> Self {
        let mut options = OptionsBuilder::new();
        options.shards(SHARDS).estimated_items_capacity(MOST_RECORDS).weight_capacity(MOST_BYTES);
        let options = options.build().expect("both capacities are set");
        Self {
            by_head: Cache::with_options(options, BySize, DefaultHashBuilder::default(), DefaultLifecycle::default()),
            by_tail: Cache::new(MOST_RECORDS),
            by_root: Cache::new(MOST_RECORDS),
        }
    }

    pub fn recall(&self, query: &Query) -> Option<Record> {
        let by_tail = query.tails.iter().filter_map(|tail| self.by_tail.get(tail));
        let mut heads = query.heads.iter().copied().chain(by_tail).chain(self.by_root.get(&query.root));
        heads.find_map(|head| self.by_head.get(&head))
    }

    pub fn remember(&self, record: &Record) {
        let Keys { head, tail, root, obsolete } = record.keys();
        if let Some((_, old)) = obsolete.and_then(|head| self.by_head.remove(&head)) {
            self.by_tail.remove(&old.keys().tail);
        }
        self.by_head.insert(head, record.clone());
        self.by_tail.insert(tail, head);
        self.by_root.insert(root, head);
    }
}
