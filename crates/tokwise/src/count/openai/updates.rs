//! Tools and response schemas that items of the history define.

use super::Writer;
use super::definitions::declared;
use crate::conversation::{Role, Update};
use crate::count::Tally;

impl Writer<'_, '_, '_> {
    pub(super) fn add_updates(&self, tally: &mut Tally) {
        let mut has_begun = self.prompt.conversation.settings.continues_on_server;
        for (index, message) in self.prompt.messages.iter().enumerate() {
            has_begun |= matches!(message.role, Role::User | Role::Assistant);
            // An item that opens the input stands in for the request's `tools`, so nothing has to announce it.
            let framing = if has_begun { self.constants.added_tools } else { self.constants.responses_tools };
            for update in message.updates() {
                tally.add_update(index, self.update(update, framing));
            }
        }
    }

    fn update(&self, update: &Update, framing_of_tools: i64) -> i64 {
        let tools = declared(&update.tools);
        let sections = self.sections_after(None, &tools, update.response_format);
        if tools.is_empty() { sections } else { sections + framing_of_tools + self.grammars(&tools) }
    }
}
