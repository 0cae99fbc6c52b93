//! What to do where today's code and the node's history differ.
//!
//! A renamed call looks just like a new one beside one that was removed. So no new call is made
//! while a recorded effect is left out, unless the call's policy says that this is meant.

use std::sync::Arc;

use flyball_contracts::Payload;

use super::{Live, Next, Operations, Phase, Wanted};
use crate::OnChange;
use crate::machine::kernel::{Address, Entry, Family, Need, Outcome, Past, Turn};
use crate::machine::record::Exit;

/// Why a node is run.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Mode {
    #[default]
    Live,
    /// To see whether it could go on from its history. It stops where that ends.
    Check,
    /// To see whether it makes just what a recording holds. No policy excuses a change. Where the
    /// recording is whole, anything that it lacks is a change too.
    Replay { is_whole: bool },
}

/// A way in which the code differs from the history.
#[derive(Debug, Clone)]
pub(crate) struct Mismatch {
    pub(crate) family: Family,
    pub(crate) name: Arc<str>,
    /// The record, unless the operation is new.
    pub(crate) recorded: Option<Address>,
    /// Today's request, unless the operation is no longer made.
    pub(crate) request: Option<Payload>,
    /// The difference and its cure, in words.
    pub(crate) why: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::node) struct Progress(u64, usize);

const KEEP_OLD_CODE: &str = "keep the old code for old runs, with `Context::version`";

impl Operations {
    pub(in crate::node) fn is_dry_run(&self) -> bool {
        self.mode != Mode::Live
    }

    pub(in crate::node) fn mode(&self) -> Mode {
        self.mode
    }

    /// A check ends when the node has read its last record, before it can do anything new.
    pub(in crate::node) fn is_checked(&self) -> bool {
        self.mode == Mode::Check
            && self.order.is_empty()
            && self.ready.is_empty()
            && self.left_out().next().is_none()
    }

    pub(super) fn is_dry_run_over(&self) -> bool {
        self.is_dry_run() && self.mismatch.is_some() || self.is_checked() && !self.live.is_empty()
    }

    /// A node that ends a dry run without having come to a record no longer makes it.
    pub(in crate::node) fn finish_dry_run(&mut self, exit: &Exit) {
        let matters = |entry: &&Entry| entry.is_effect || entry.identity.family == Family::Question;
        if let Some(entry) = self.left_out().filter(matters).min_by_key(|entry| entry.past.turn())
            && !matches!(exit, Exit::Failed(..))
        {
            let (family, name) = (entry.identity.family, entry.identity.name.clone());
            let why =
                format!("{family} `{name}` is recorded, and is no longer made; {KEEP_OLD_CODE}");
            let mismatch =
                Mismatch { family, name, recorded: Some(entry.address), request: None, why };
            self.mismatch.get_or_insert(Box::new(mismatch));
        }
    }

    /// How the code differed, and the records that it did not come to.
    pub(in crate::node) fn findings(&self) -> (Option<Mismatch>, Vec<Address>) {
        (self.mismatch.as_deref().cloned(), self.records.keys().copied().collect())
    }

    fn left_out(&self) -> impl Iterator<Item = &Entry> {
        self.records.values().filter(|entry| entry.need != Need::Optional)
    }

    /// Whether the operation at a record's address is to have that record. Only where the address
    /// does not hold the request can the two differ.
    pub(super) fn accepts(&mut self, entry: &Entry) -> bool {
        let (address, is_replay) = (entry.address, matches!(self.mode, Mode::Replay { .. }));
        let Some(Wanted { identity, on_change, .. }) =
            self.live.get(&address).map(|live| &live.wanted)
        else {
            return false;
        };
        let has_result = has_result(entry);
        match (identity.family, on_change) {
            _ if identity.request == entry.identity.request => return true,
            // A sleep may be of any length, unless it is a timeout that ended another operation.
            (Family::Sleep, _) if !is_replay || !self.ended_another(entry) => return true,
            _ if is_replay => self.changed(address, address),
            (Family::Call, OnChange::Stop) if has_result => self.changed(address, address),
            (Family::Call, OnChange::PayAgain) if has_result => {
                self.blocked.push(address);
                self.records.insert(address, entry.clone());
            }
            _ => return true,
        }
        false
    }

    fn ended_another(&self, sleep: &Entry) -> bool {
        let next =
            self.order.range((sleep.past.turn(), sleep.address)..).find(|it| it.1 != sleep.address);
        let is_abandoned = |(_, address): &(Turn, Address)| match (
            self.records.get(address),
            self.live.get(address),
        ) {
            (Some(entry), _) => matches!(entry.past, Past::Abandoned(..)),
            (_, live) => {
                live.is_some_and(|live| matches!(live.phase, Phase::Recorded(Past::Abandoned(..))))
            }
        };
        matches!(sleep.past, Past::Ended(..)) && next.is_some_and(is_abandoned)
    }

    /// Changes whenever the node has got somewhere, and so has earned more time. Taking a renamed call's
    /// record earns none before the next such record, or a loop of them would wait once for each.
    pub(in crate::node) fn progress(&self) -> Progress {
        let next = self.order.first().and_then(|(_, address)| self.records.get(address));
        let has_match = next.is_some_and(|entry| self.match_for(entry).is_some());
        Progress(self.progress, if has_match { 0 } else { self.reassigned.len() })
    }

    /// Goes on with a replay that has stalled, as far as it takes for some operation to move.
    pub(in crate::node) fn force(&mut self) {
        while let Some(&(_, address)) = self.order.first()
            && self.ready.is_empty()
            && self.busy == 0
        {
            if self.records.get(&address).is_some_and(|entry| self.match_for(entry).is_some()) {
                return self.give_to_match(address);
            }
            self.order.pop_first();
            self.leave_out(address);
            // The node waits for what it dropped the first time: its code has changed, or the cause
            // of the drop was not recorded.
            if self.live.get(&address).is_some_and(|live| matches!(live.phase, Phase::Recorded(_)))
            {
                self.blocked.push(address);
            }
            self.release();
        }
    }

    /// The new call that a record is for, if that is beyond doubt: the one with its key and request, or
    /// else the only one of its name, if that keeps a result whatever its request.
    fn match_for(&self, entry: &Entry) -> Option<Address> {
        let old = &entry.identity;
        let is_candidate = |new: &&Wanted| match old.key {
            _ if (old.family, new.identity.family) != (Family::Call, Family::Call) => false,
            Some(_) => is_renamed(entry, new),
            // It was dropped before it was made, so there is nothing to keep.
            None if !entry.is_effect && matches!(entry.past, Past::Abandoned(_)) => false,
            None => {
                (old.scope, &old.name, &None)
                    == (new.identity.scope, &new.identity.name, &new.identity.key)
            }
        };
        let mut candidates = self.new_operations().filter(is_candidate);
        // Where an earlier effect is left out, the record may belong to a branch that is stuck there.
        let is_first = || !self.effects_left_out().any(|other| other.begun < entry.begun);
        let call = candidates
            .next()
            .filter(|new| old.key.is_some() || new.on_change == OnChange::Keep && is_first())?;
        let is_allowed =
            !matches!(self.mode, Mode::Replay { .. }) && !self.reassigned.contains(&entry.address);
        (is_allowed && candidates.next().is_none()).then_some(call.address)
    }

    fn effects_left_out(&self) -> impl Iterator<Item = &Entry> {
        self.left_out().filter(|entry| entry.is_effect && !self.reassigned.contains(&entry.address))
    }

    /// The replay no longer waits for this record, though the node may yet come to it.
    fn leave_out(&mut self, record: Address) {
        for place in self.records.get(&record).into_iter().flat_map(Entry::places) {
            self.order.remove(&place);
        }
    }

    fn give_to_match(&mut self, record: Address) {
        if let Some(call) = self.records.get(&record).and_then(|entry| self.match_for(entry)) {
            self.hand_over(record, call);
        }
    }

    fn hand_over(&mut self, record: Address, to: Address) {
        self.reassigned.insert(record);
        self.set(to, Phase::Told(Next::Use(record, self.records[&record].identity.name.clone())));
    }

    fn new_operations(&self) -> impl Iterator<Item = &Wanted> {
        let blocked = self.blocked.iter().filter_map(|address| self.live.get(address));
        blocked.filter(|live| matches!(live.phase, Phase::New)).map(|live| &live.wanted)
    }

    /// The replay is over, so each operation that waited for that begins, or fails.
    pub(super) fn unblock(&mut self) {
        let mut records: Vec<_> = self.records.values().map(|it| (it.begun, it.address)).collect();
        records.sort();
        let mut records: Vec<_> = records.into_iter().map(|(_, address)| address).collect();
        for record in &records {
            let entry = &self.records[record];
            // A call that is still to be tried keeps its key, however it came to be left out.
            if entry.need != Need::Optional || entry.identity.key.is_some() && is_pending(entry) {
                self.give_to_match(*record);
            }
        }
        let is_call_again = |address: &Address| {
            self.live.get(address).is_some_and(|live| {
                live.wanted.identity.family == Family::Call
                    && matches!(live.phase, Phase::Recorded(_) | Phase::Told(Next::Use(..)))
            })
        };
        if self.blocked.iter().any(is_call_again) {
            self.excuse_tentative();
        }
        // A renamed call is about to fail, and the records after it are not to go to other calls.
        if self.has_a_renamed_call() {
            records.retain(|record| self.records[record].need == Need::Optional);
        }
        // Every call is paired with its record before any is held up by the records that remain.
        let mut beginnings = Vec::new();
        for address in std::mem::take(&mut self.blocked) {
            match self.live.get(&address).map(|live| &live.phase) {
                Some(Phase::Recorded(Past::Unfinished(_) | Past::Abandoned(_))) => {
                    beginnings.push((address, None))
                }
                Some(Phase::New) => beginnings.push((address, self.pair(address, &records))),
                _ => {}
            }
        }
        for (address, replaces) in beginnings {
            if matches!(self.live[&address].phase, Phase::New | Phase::Recorded(_)) {
                self.begin(address, replaces);
            }
        }
    }

    fn has_a_renamed_call(&self) -> bool {
        self.new_operations().any(|new| self.effects_left_out().any(|old| is_renamed(old, new)))
    }

    /// What answered a failure, such as a notice of it, is left out while that call is tried again.
    fn excuse_tentative(&mut self) {
        if self.has_a_renamed_call() {
            return;
        }
        for entry in self.records.values_mut().filter(|entry| entry.need == Need::Tentative) {
            if !self.reassigned.contains(&entry.address) {
                entry.need = Need::Optional;
                self.excused.extend((self.mode == Mode::Live).then_some(entry.address));
            }
        }
    }

    /// Applies a new operation's policy to the first record of its name. Returns the one it replaces.
    fn pair(&mut self, address: Address, records: &[Address]) -> Option<Address> {
        let wanted @ Wanted { identity, on_change, .. } = &self.live[&address].wanted;
        let (name, is_replay) = (&identity.name, matches!(self.mode, Mode::Replay { .. }));
        if self.reassigned.contains(&address) {
            let why = format!(
                "the record of call `{name}` has gone to an earlier call with another request or name; \
                 give each call its own `Call::key`, and {KEEP_OLD_CODE}"
            );
            self.fail(address, Some(address), why);
            return None;
        }
        let is_its_own = |entry: &&Entry| {
            let old = &entry.identity;
            let has_its_name = (old.family, old.scope, &old.name)
                == (identity.family, identity.scope, name)
                && (old.key == identity.key || old.key.is_none());
            match entry.need {
                _ if self.reassigned.contains(&entry.address) => false,
                _ if is_replay => has_its_name && entry.need != Need::Optional,
                // However it came to be left out, an effect in doubt is not repeated unasked.
                Need::Optional => {
                    entry.is_effect
                        && old.is_unrepeatable
                        && is_pending(entry)
                        && (has_its_name || is_renamed(entry, wanted))
                }
                _ => has_its_name && entry.is_effect && old.family == Family::Call,
            }
        };
        let old = records.iter().filter_map(|record| self.records.get(record)).find(is_its_own)?;
        let (record, has_result) = (old.address, has_result(old));
        match on_change {
            _ if is_replay => self.changed(address, record),
            // It takes the doubt over, so that a person is asked.
            _ if !has_result && old.identity.is_unrepeatable => self.hand_over(record, address),
            OnChange::Stop if has_result => self.changed(address, record),
            OnChange::Keep if has_result => {
                let why = format!(
                    "the request of call `{name}` has changed, and it is not clear which record is its \
                     own; give calls of one name that run side by side each a `Call::key` or a scope"
                );
                self.fail(address, Some(record), why);
            }
            _ => {
                self.records.entry(record).and_modify(|old| old.need = Need::Optional);
                return Some(record);
            }
        }
        None
    }

    /// Begins an operation that is new or is tried again, unless it could repeat one that is left out.
    fn begin(&mut self, address: Address, replaces: Option<Address>) {
        let Live { wanted: wanted @ Wanted { identity, on_change, .. }, phase, .. } =
            &*self.live[&address];
        let (family, name) = (identity.family, &identity.name);
        let next = match *phase {
            Phase::Recorded(Past::Abandoned(_)) => Next::Reopen,
            Phase::Recorded(Past::Unfinished(until)) => Next::Begin { until, replaces },
            _ => Next::Begin { until: None, replaces },
        };
        if let Mode::Replay { is_whole } = self.mode {
            let recorded = matches!(next, Next::Reopen).then_some(address);
            let is_new = !matches!(phase, Phase::Recorded(Past::Unfinished(_)));
            return match (is_new && (is_whole || self.left_out().next().is_some()), family) {
                (true, Family::Sleep) => self.set(address, Phase::Ready(0, Outcome::Expired)),
                (true, _) => self.fail(address, recorded, format!("{family} `{name}` is new")),
                (false, _) => self.tell(address, next),
            };
        }
        let could_be_it = |old: &&Entry| match old.past {
            // A refusal did nothing that could be repeated, but must hold for the same call by another name.
            Past::Ended(_, Outcome::Refused(_)) => is_renamed(old, wanted),
            _ => *on_change == OnChange::Stop || old.identity.is_unrepeatable,
        };
        match self.effects_left_out().filter(could_be_it).min_by_key(|old| old.past.turn()) {
            Some(old) if family == Family::Call => {
                let (family, old_name) = (old.identity.family, &old.identity.name);
                let elsewhere =
                    if old.identity.scope == identity.scope { "" } else { " of another scope" };
                let why = format!(
                    "call `{name}` is new, and {family} `{old_name}`{elsewhere} is recorded but no longer made, \
                     so the one may repeat the other; restore the code, or {KEEP_OLD_CODE}"
                );
                self.fail(address, None, why);
            }
            _ => {
                if self.mode == Mode::Check && replaces.is_some() {
                    // The call's policy accepts the change, and what follows cannot be known without paying.
                    self.records.clear();
                }
                // A call with a key takes the place of its own record.
                self.records.remove(&address);
                self.tell(address, next);
            }
        }
    }

    /// In a dry run nothing begins.
    fn tell(&mut self, address: Address, next: Next) {
        self.set(address, if self.is_dry_run() { Phase::Waiting(None) } else { Phase::Told(next) });
    }

    fn changed(&mut self, address: Address, record: Address) {
        let name = &self.live[&address].wanted.identity.name;
        let why = format!(
            "the request of call `{name}` differs from the one whose result is recorded; \
             restore it, or choose with `Call::on_change` to keep the result or pay again"
        );
        self.fail(address, Some(record), why);
    }

    fn fail(&mut self, address: Address, recorded: Option<Address>, why: String) {
        self.note_mismatch(address, recorded, why.clone());
        self.tell(address, Next::Changed(why));
    }

    pub(in crate::node) fn note_mismatch(
        &mut self,
        address: Address,
        recorded: Option<Address>,
        why: String,
    ) {
        let Some(Wanted { identity, request, .. }) =
            self.live.get(&address).map(|live| &live.wanted)
        else {
            return;
        };
        let (family, name) = (identity.family, identity.name.clone());
        let request = Some(request.clone().unwrap_or_default());
        self.mismatch.get_or_insert(Box::new(Mismatch { family, name, recorded, request, why }));
    }
}

fn has_result(entry: &Entry) -> bool {
    matches!(entry.past, Past::Ended(_, Outcome::Returned(_)))
}

/// Whether the node has yet to get a value from it.
fn is_pending(entry: &Entry) -> bool {
    entry.was_reopened || !has_result(entry)
}

/// Whether a new call is a recorded one in all but its name.
fn is_renamed(entry: &Entry, new: &Wanted) -> bool {
    let (old, identity) = (&entry.identity, &new.identity);
    let has_its_request = || match (&old.key, &new.request) {
        (None, Some(request)) => {
            entry.address.follows(Address::of(old.scope, Family::Call, &old.name, request.json()))
        }
        _ => old.request == identity.request,
    };
    (old.family, old.scope, &old.key) == (identity.family, identity.scope, &identity.key)
        && old.family == Family::Call
        && old.name != identity.name
        && has_its_request()
}
