//! The results of a body that could be cleared at all, whatever a policy would make of them.

use super::layout::Layout;
use super::{Cleared, Kind, Options, Outline};
use crate::conversation::{Content, ToolResult};
use crate::{Request, Result, Tokwise};

pub(crate) struct Clearable<'a> {
    pub message: usize,
    pub result: &'a ToolResult<'a>,
    pub as_cleared: Cleared,
}

/// Those that the model has read, that would shrink, and whose tool is not among `keep_tools`. Oldest first.
pub(crate) fn clearable<'a>(
    request: &'a Request<'a>,
    keep_tools: &[String],
    tokwise: &Tokwise,
) -> Result<Vec<Clearable<'a>>> {
    let options = Options { keep_tools: keep_tools.into(), ..Options::threshold() };
    let Outline { sizes, starts, .. } = Outline::of(request, &options, tokwise)?;
    let mut layout = Layout::default();
    layout.extend(&sizes.items);

    let mut all = Vec::new();
    for &item in &layout.results {
        if let Some(Content::Result(result)) = sizes.items[item].part()
            && sizes.items[item].kind == Kind::Result
            && layout.is_read(item)
            && sizes.can_be_cleared(item)
        {
            let id = result.id.map(|id| id.decode().into());
            let as_cleared = Cleared { id, tokens: sizes.tokens(item), is_new: true };
            all.push(Clearable { message: starts.partition_point(|&start| start <= item) - 1, result, as_cleared });
        }
    }
    sizes.counter.check().map(|()| all)
}
