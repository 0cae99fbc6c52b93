//! Reserving the most that a request can cost, under the highest cap that the money allows.

use flyball_contracts::{Payload, Spend};
use flyball_engine::{Denial, Reservation, Shortage};
use serde_json::{Value, json};

use crate::refusal::Refusal;
use crate::session::{Model, Session};
use crate::wire::Request;

pub(crate) struct Admitted {
    pub(crate) reservation: Reservation,
    pub(crate) bound: Spend,
    pub(crate) cap: u32,
    /// Why the cap was lowered, if it was, and the least that such a request needs.
    pub(crate) lowered: Option<(Shortage, Spend)>,
}

/// It waits while only other requests are in the way, since they will give back most of their bounds.
pub(crate) async fn admit(
    session: &Session,
    model: &Model,
    request: &Request<'_>,
    input: u64,
) -> Result<Admitted, Refusal> {
    let bound_at = |cap: u32| {
        let bound = model.tariff.bound(input, all_output(request, cap), request.shape.cache);
        bound.map_err(|_| Refusal::Unpriced(model.name.clone()))
    };
    let (mut cap, mut lowered) = (request.shape.cap.unwrap_or(model.default_cap), None);
    let least = request.least_cap().min(cap);
    loop {
        let mut record =
            json!({"model": model.name, "max_input_tokens": input, "max_output_tokens": cap});
        if session.settings.records_prompts {
            let text = session.settings.masked(request.body.to_string());
            record["body"] = text.parse().unwrap_or(Value::String(text));
        }
        let record =
            Payload::new(&record).map_err(|error| Refusal::Unreadable(error.to_string()))?;
        let bound = bound_at(cap)?;
        let shortage = match session.spender.reserve("request", &model.name, record, bound).await {
            Ok(reservation) => return Ok(Admitted { reservation, bound, cap, lowered }),
            Err(Denial::Stopping) => return Err(Refusal::Stopping),
            Err(Denial::Short(shortage)) if cap == least => {
                return Err(Refusal::Budget(shortage, bound));
            }
            Err(Denial::Short(shortage)) => shortage,
        };
        let need = bound_at(least)?;
        cap = affordable((least, need), (cap, bound), &shortage);
        lowered = Some((shortage, need));
    }
}

pub(crate) fn all_output(request: &Request<'_>, cap: u32) -> u32 {
    cap.saturating_mul(request.shape.more_choices.saturating_add(1))
}

/// The highest cap from `low` to just under `high` whose bound fits. A bound grows in step with its cap.
fn affordable(low: (u32, Spend), high: (u32, Spend), shortage: &Shortage) -> u32 {
    let range = u128::from(high.0 - low.0);
    let more = |measure: fn(Spend) -> u64, left: Option<u64>| {
        let room = u128::from(left?.saturating_sub(measure(low.1)));
        (room * range).checked_div(measure(high.1).saturating_sub(measure(low.1)).into())
    };
    let in_dollars = more(|it| it.usd().as_nanos(), shortage.usd_left.map(|it| it.as_nanos()));
    let more = in_dollars.into_iter().chain(more(Spend::tokens, shortage.tokens_left)).min();
    // If the cap seems to fit as it is, something else is short, and only the least is worth a try.
    low.0 + more.filter(|more| *more < range).map_or(0, |more| more as u32)
}
