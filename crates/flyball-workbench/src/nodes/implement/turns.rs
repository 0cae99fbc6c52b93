//! A model as worker: ask, run the tools that it calls, and repeat.
//!
//! Its replies are recorded calls, and the draft follows from them alone. So after a crash the loop
//! runs again from the top at no cost, and has every edit back when it reaches the call that was
//! cut off.
//!
//! A conversation only grows at its end, so each request starts with the one before and a provider
//! can cache it. When it is full it is not trimmed, which would spoil that on every turn: a new one
//! starts, with the changes so far.

use flyball_contracts::model::{Finish, Message, Reply, Request};

use super::{Attempt, Ending, Work, tools};
use crate::git::Draft;
use crate::model::{RoleClient, bullets, clip, size_of_message};
use crate::nodes::earlier;
use crate::nodes::opening::with_survey;
use crate::spec::Role;
use crate::{Error, Result};

const INSTRUCTIONS: &str = "You change a git repository with the tools given, to reach the goal of \
    your part. Read before you edit, and change as little as will do. Never weaken, skip or delete a \
    test to make it pass. Run the checks. When they pass, or you can do no more, call no tool, and \
    say in a few words what you did. Nobody is there to answer questions.";
const CUT_OFF: &str = "Your reply was cut off, so nothing was done. Work in smaller steps.";
const NO_ROOM: &str = "Error: this was not run, as there was too much in one turn. Call it again.";

const MAX_CALLS_IN_A_TURN: usize = 32;
/// How many turns in a row may bring nothing new.
const MAX_IDLE_TURNS: u32 = 2;

impl Work<'_> {
    pub(super) async fn by_model(&self) -> Result<Attempt> {
        let job = self.job;
        let client = job.client(Role::Implement, 0)?;
        let mut client = client.ok_or_else(|| Error::invalid("no model implements"))?;
        let mut draft = Draft::of(job.repository(), &self.start).await?;
        let mut request = self.open(&client, &draft, &[]).await?;
        let (mut last, mut idle_turns) = (None, 0);
        let mut ending = stopped(format!("used all of its {} turns", job.frame.rules.max_turns));

        for turn in 1..=job.frame.rules.max_turns {
            let reply = client.ask(&job.cx, &format!("turn {turn}"), &request).await?;
            let has_no_calls = reply.tool_calls().is_empty();
            let messages = match reply.finish() {
                Finish::Complete if has_no_calls => {
                    ending = Ending { output: clip(reply.text(), 4000), ..Ending::default() };
                    break;
                }
                Finish::Complete => self.answer(&mut draft, &reply, client.room).await?,
                Finish::CutOff => {
                    let said = Reply::new(clip(reply.text(), 500));
                    vec![Message::Assistant(said), Message::User(CUT_OFF.to_owned())]
                }
                Finish::ContextFull => Vec::new(),
                _ => {
                    ending = stopped(format!("declined: {}", clip(reply.text(), 500)));
                    break;
                }
            };

            let calls =
                reply.tool_calls().iter().map(|it| (it.name().to_owned(), it.arguments().clone()));
            let state = Some((calls.collect::<Vec<_>>(), draft.tree.clone(), client.room));
            idle_turns = if state == last { idle_turns + 1 } else { 0 };
            last = state;
            if idle_turns == MAX_IDLE_TURNS {
                ending = stopped(match reply.finish() {
                    Finish::ContextFull => "has too small a context for this task",
                    Finish::CutOff => "was cut off again and again",
                    _ => "made the same calls again and again",
                });
                break;
            }

            let size: usize = request.messages().iter().chain(&messages).map(size_of_message).sum();
            request = match size <= client.room && !messages.is_empty() {
                true => messages.into_iter().fold(request, Request::with_message),
                false => self.open(&client, &draft, &messages).await?,
            };
        }
        self.commit(&draft.tree, ending).await
    }

    /// The start of a conversation. `last_turn` is what did not fit in the one before.
    async fn open(
        &self,
        client: &RoleClient,
        draft: &Draft<'_>,
        last_turn: &[Message],
    ) -> Result<Request> {
        let diff = self.job.repository().readable_diff(&self.base, &draft.tree).await?;
        let last_turn = last_turn.iter().filter_map(|message| match message {
            Message::Assistant(reply) => {
                let calls = reply.tool_calls().iter();
                let calls =
                    calls.map(|call| clip(&format!("{} {}", call.name(), call.arguments()), 200));
                Some(format!("{}\n{}", reply.text(), bullets(calls)))
            }
            Message::User(text) | Message::ToolResult { content: text, .. } => Some(text.clone()),
            _ => None,
        });
        let prompt = with_survey(self.prompt()?, &earlier(&self.job.cx, "research")?)
            .with("Your changes so far", diff)
            .with("Your last turn, and its results", last_turn.collect::<Vec<_>>().join("\n"));
        let request = client.request(INSTRUCTIONS, prompt.render(client.room / 2));
        Ok(tools::specs()?.into_iter().fold(request, Request::with_tool))
    }

    /// The reply, and a result for each of its calls.
    async fn answer(
        &self,
        draft: &mut Draft<'_>,
        reply: &Reply,
        room: usize,
    ) -> Result<Vec<Message>> {
        let (mut messages, mut size) = (vec![Message::Assistant(reply.clone())], 0);
        for (index, call) in reply.tool_calls().iter().enumerate() {
            let content = match index < MAX_CALLS_IN_A_TURN && size < room / 3 {
                true => self.use_tool(draft, call, room / 6).await?,
                false => NO_ROOM.to_owned(),
            };
            size += content.len();
            messages.push(Message::tool_result(call.id(), content));
        }
        Ok(messages)
    }
}

/// This is not a failure, as the checks may pass all the same.
fn stopped(how: impl std::fmt::Display) -> Ending {
    Ending { warning: Some(format!("the model {how}")), ..Ending::default() }
}
