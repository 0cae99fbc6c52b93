//! Paying, one request at a time, for work whose requests cannot be replayed, such as another program's.
//!
//! Each request is a *transient* call: it is reserved and settled like any other, and then forgotten.
//! Only the call around them all has a record, so the work either returns once or is done again whole.

#![expect(missing_docs, reason = "hidden")]

use flyball_contracts::{Payload, Spend};
use futures_channel::oneshot;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Call, Context, Permit};
use crate::machine::kernel::{Address, Bound, Change, Family, Kind, Operation, Shortage, Terms};
use crate::machine::message::Notice;
use crate::{BoxError, CallFailure, CallResult, Result};

/// The right to reserve money within one call. Any task may use it.
#[derive(Debug, Clone)]
pub struct Spender {
    cx: Context,
    permit: Permit,
}

/// Why nothing was reserved.
#[derive(Debug)]
#[expect(clippy::exhaustive_enums, reason = "hidden")]
pub enum Denial {
    Short(Shortage),
    /// The run is draining or over, or a call has passed its bound.
    Stopping,
}

/// A bound that is reserved durably. Dropping it charges the bound.
#[derive(Debug)]
pub struct Reservation {
    cx: Context,
    address: Address,
    stage: Stage,
}

#[derive(Debug)]
enum Stage {
    Asking,
    Reserved,
    Over,
}

impl Context {
    /// A call that reserves nothing itself, so that the requests of its work never wait for it.
    #[doc(hidden)]
    pub async fn spend<T, E, Fut>(
        &self,
        call: impl Into<Call>,
        request: &(impl Serialize + ?Sized),
        work: impl FnOnce(Spender) -> Fut,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        E: Into<BoxError>,
        Fut: Future<Output = Result<T, E>>,
    {
        if self.0.is_v1() {
            return Err(self.too_old("spend"));
        }
        let cx = self.innermost();
        let work = |permit: Permit| {
            permit.charge(Spend::ZERO);
            work(Spender { cx, permit })
        };
        self.call(call, request, Spend::ZERO, work).await
    }
}

impl Spender {
    /// The permit of the call around the requests.
    pub fn permit(&self) -> &Permit {
        &self.permit
    }

    /// Waits for as long as only the calls in flight are in the way. The future may be dropped.
    pub async fn reserve(
        &self,
        name: &str,
        payee: &str,
        request: Payload,
        bound: Spend,
    ) -> Result<Reservation, Denial> {
        let (scope, (sender, notice)) = (&self.cx.0, oneshot::channel());
        // No request's JSON and no key begins with `@`, so these addresses belong to no other call.
        let mark = format!("@{}", scope.ticket.serial);
        let first = Address::of(scope.address, Family::Call, name, &mark);
        let address = {
            let mut shared = scope.shared();
            if shared.has_ended {
                return Err(Denial::Stopping);
            }
            shared.transient.count += 1;
            let address = first.plus(shared.transient.count);
            shared.transient.waiting.insert(address, sender);
            address
        };
        let kind = Kind::Call(Terms {
            request,
            bound: Bound::Full(bound),
            payee: Some(payee.to_owned()),
            key: None,
            is_unrepeatable: false,
            is_refusable: false,
            spare: 0,
            is_transient: true,
            replaces: None,
            hold: None,
        });
        let operation =
            Operation { scope: scope.address, name: name.into(), kind, until: None, request: None };
        let mut reservation = Reservation { cx: self.cx.clone(), address, stage: Stage::Asking };
        scope.change(address, Change::Begun(Box::new(operation)));
        let notice = notice.await;
        reservation.stage = Stage::Over;
        match notice {
            Ok(Notice::Go(_)) => {
                reservation.stage = Stage::Reserved;
                Ok(reservation)
            }
            Ok(Notice::Short(shortage)) => Err(Denial::Short(*shortage)),
            _ => Err(Denial::Stopping),
        }
    }
}

impl Reservation {
    /// With no `cost`, the bound is charged. Nothing waits for this, since a crash charges the bound too.
    pub fn settle(mut self, cost: Option<Spend>, result: Result<Payload, String>) {
        let result = match result {
            Ok(value) => CallResult::Returned(value),
            Err(why) => CallResult::Failed(CallFailure::lasting(why)),
        };
        self.stage = Stage::Over;
        self.cx.0.change(self.address, Change::Settled { cost, result, ignored_key: false });
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let tell = |change| self.cx.0.change(self.address, change);
        match self.stage {
            // It may be in the queue still, or have been reserved just now.
            Stage::Asking => {
                self.cx.0.shared().transient.waiting.remove(&self.address);
                tell(Change::Withdrawn);
                tell(Change::Unmade);
            }
            Stage::Reserved => {
                tell(Change::Settled {
                    cost: None,
                    result: CallResult::InDoubt,
                    ignored_key: false,
                });
            }
            Stage::Over => {}
        }
    }
}
