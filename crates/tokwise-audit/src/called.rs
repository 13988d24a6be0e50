//! Which tools an agent has called at all, so that the definitions of the others are known to be idle.

use rustc_hash::{FxHashMap, FxHashSet};
use tokwise::prune::Kind;

use crate::errands::mcp_server;
use crate::thread::Thread;

/// By agent.
#[derive(Default)]
pub(crate) struct Called(FxHashMap<&'static str, Names>);

#[derive(Default)]
struct Names {
    tools: FxHashSet<String>,
    servers: FxHashSet<String>,
}

impl Called {
    /// One conversation that needs a tool is reason enough to keep it, so this goes over all in the period.
    pub fn in_any(threads: &[Thread]) -> Self {
        let mut by_agent: FxHashMap<_, Names> = FxHashMap::default();
        for thread in threads.iter().filter(|thread| thread.counted_requests().next().is_some()) {
            let calls = thread.blocks.iter().filter(|block| block.kind == Kind::Call);
            let places: FxHashSet<u16> = calls.map(|block| block.origin.tool).collect();
            let names = by_agent.entry(thread.agent).or_default();
            for tool in places.into_iter().map(|place| thread.tool(place)) {
                names.tools.insert(tool.into());
                names.servers.extend(mcp_server(tool).map(Into::into));
            }
        }
        Self(by_agent)
    }

    pub fn has_tool(&self, agent: &str, tool: &str) -> bool {
        self.0.get(agent).is_some_and(|names| names.tools.contains(tool))
    }

    pub fn has_server(&self, agent: &str, server: &str) -> bool {
        self.0.get(agent).is_some_and(|names| names.servers.contains(server))
    }
}
