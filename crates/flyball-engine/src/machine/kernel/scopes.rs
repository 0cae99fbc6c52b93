//! Opening and closing scopes. A scope that has closed is its output and nothing more.

use std::sync::Arc;

use flyball_contracts::{Budget, Payload};
use serde::{Deserialize, Serialize};

use super::{AccountId, Address, Detail, Kernel, NodeId, Operation, Outcome, RUN, State};
use crate::{CallFailure, EventKind};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Scope {
    /// Its name after those of the scopes around it, such as `research/law`.
    pub(super) path: Arc<str>,
    pub(super) account: AccountId,
    pub(super) members: Vec<Address>,
}

impl Kernel {
    /// A scope that is open.
    pub(super) fn scope(&self, node: NodeId, address: Address) -> Option<&Scope> {
        match &self.get(node, address)?.detail {
            Detail::Scope(scope) => Some(scope),
            _ => None,
        }
    }

    /// This scope and those that it is in, from the inside out.
    pub(super) fn scopes_around(
        &self,
        node: NodeId,
        scope: Option<Address>,
    ) -> impl Iterator<Item = &Scope> {
        std::iter::successors(scope, move |scope| self.get(node, *scope)?.identity.scope)
            .filter_map(move |scope| self.scope(node, scope))
    }

    pub(super) fn account_of(&self, node: NodeId, scope: Option<Address>) -> AccountId {
        match scope.and_then(|scope| self.scope(node, scope)) {
            Some(scope) => scope.account,
            None => self.trees.get(&node).map_or(RUN, |tree| tree.account),
        }
    }

    pub(super) fn begin_scope(
        &mut self,
        node: NodeId,
        address: Address,
        operation: &Operation,
        budget: Budget,
    ) {
        // The node has run again, and today's code gives the scope another budget.
        if let Some(scope) = self.scope(node, address) {
            return self.ledger.set_budget(scope.account, budget);
        }
        let path = match self.scopes_around(node, operation.scope).next() {
            Some(outer) => format!("{}/{}", outer.path, operation.name).into(),
            None => operation.name.clone(),
        };
        let account = self.ledger.open(self.account_of(node, operation.scope), budget);
        let scope = Scope { path, account, members: Vec::new() };
        self.track(node, address, operation, Detail::Scope(scope));
    }

    pub(super) fn close_scope(&mut self, node: NodeId, address: Address, output: &Payload) {
        let Some(members) = self.scope(node, address).map(|it| it.members.clone()) else { return };
        self.forget(node, members);
        if let Detail::Scope(scope) =
            std::mem::replace(&mut self.at(node, address).detail, Detail::None)
        {
            let (spend, output) = (self.ledger.account(scope.account).spent(), output.clone());
            self.emit(node, EventKind::ScopeClosed { scope: scope.path, output, spend });
            self.ledger.close(scope.account);
        }
        self.end(node, address, Outcome::Returned(output.clone()));
    }

    pub(crate) fn in_flight(&self, node: NodeId) -> Vec<Address> {
        let operations = self.trees.get(&node).into_iter().flat_map(|tree| &tree.operations);
        operations.filter(|(_, it)| it.is_in_flight()).map(|(address, _)| *address).collect()
    }

    /// The node's execution is gone, so its calls in flight are in doubt, and its sleeps are over.
    pub(crate) fn cut_off(&mut self, node: NodeId) {
        self.in_flight(node).into_iter().for_each(|address| self.presume(node, address));
        let operations = self.trees.get(&node).into_iter().flat_map(|tree| &tree.operations);
        let sleeps = operations.filter(|(_, it)| matches!(it.detail, Detail::Sleep));
        for address in sleeps.map(|(address, _)| *address).collect::<Vec<_>>() {
            self.withdraw(node, address);
        }
    }

    /// Whether the node has ever been let make a call.
    pub(crate) fn has_called(&self, node: NodeId) -> bool {
        let mut operations =
            self.trees.get(&node).into_iter().flat_map(|it| it.operations.values());
        operations.any(|it| !it.is_wait() && !it.is_open_scope())
    }

    /// Forgets a node run that is over.
    pub(crate) fn close(&mut self, node: NodeId) {
        let Some(tree) = self.trees.get(&node) else { return };
        let outermost = tree.operations.iter().filter(|(_, it)| it.identity.scope.is_none());
        self.forget(node, outermost.map(|(address, _)| *address).collect());
        self.trees.remove(&node);
    }

    /// Removes a call that leaves no record.
    pub(super) fn remove(&mut self, node: NodeId, address: Address) {
        if let Some(scope) =
            self.tree(node).operations.remove(&address).and_then(|it| it.identity.scope)
            && let Detail::Scope(scope) = &mut self.at(node, scope).detail
        {
            scope.members.retain(|member| *member != address);
        }
    }

    /// Removes these operations and all that are inside them.
    fn forget(&mut self, node: NodeId, mut all: Vec<Address>) {
        let mut index = 0;
        while let Some(&address) = all.get(index) {
            all.extend(self.scope(node, address).into_iter().flat_map(|scope| &scope.members));
            index += 1;
        }
        // Members go before their scope, whose account they are booked in.
        for address in all.into_iter().rev() {
            if self.at(node, address).is_in_flight() {
                self.presume(node, address);
            }
            let Some(tracked) = self.get(node, address) else { continue };
            // A task that the node has spawned may outlive the scope, and must not wait for ever.
            if !matches!(tracked.state, State::Ended(..)) && tracked.dropped.is_none() {
                self.end(node, address, Outcome::Failed(CallFailure::orphaned()));
            }
            if let Some(scope) = self.scope(node, address) {
                self.ledger.close(scope.account);
            }
            self.tree(node).operations.remove(&address);
        }
    }
}
