//! The kernel's rules, as data: each case is what happens, and what the kernel has to tell of it.
//!
//! A path such as `law/search` is an operation in a scope. Amounts are cents, and times are milliseconds.

use flyball_contracts::{Budget, Headroom, Spend, Usd};

use super::*;
use crate::{CallFailure, CallResult, Decision};

#[track_caller]
fn check(script: &str, expected: &str) {
    let mut kernel = Kernel::new(Ledger::new(Usd::cents(100).into(), Headroom::NONE));
    kernel.open(0, RUN, None);
    let mut told = Vec::new();
    for step in script.split(';') {
        told.extend(act(&mut kernel, &step.split_whitespace().collect::<Vec<_>>()));
        told.extend(
            std::mem::take(&mut kernel.outputs).into_iter().filter_map(|it| describe(it.1)),
        );
    }
    assert_eq!(told.join("; "), expected);
}

fn address(path: &str) -> Address {
    Address::of(None, Family::Call, path, "")
}

fn act(kernel: &mut Kernel, words: &[&str]) -> Option<String> {
    let path = words.get(1).copied().unwrap_or_default();
    let number = words.get(2).and_then(|word| word.parse::<u64>().ok());
    let (cents, text) = (number.map(Usd::cents), Payload::new(words.last()?).ok()?);
    let settled =
        |result| Change::Settled { cost: cents.map(Spend::from), result, ignored_key: false };
    let change = match words[0] {
        "call" => return begin(kernel, path, Kind::Call(terms(cents?, words)), None),
        "scope" => {
            return begin(
                kernel,
                path,
                Kind::Scope(cents.map(Budget::from).unwrap_or_default()),
                None,
            );
        }
        "ask" => return begin(kernel, path, Kind::Question(text), number),
        "receive" => return begin(kernel, path, Kind::Event, number),
        "sleep" => return begin(kernel, path, Kind::Sleep, number),
        "return" => settled(CallResult::Returned(text)),
        "fail" => settled(CallResult::Failed(CallFailure::lasting("down"))),
        "unsure" => settled(CallResult::Failed(CallFailure {
            is_in_doubt: true,
            ..CallFailure::lasting("?")
        })),
        "charge" => Change::Charged(cents?.into()),
        "unmade" => Change::Unmade,
        "give" => Change::Returned(text),
        "drop" => Change::Dropped,
        _ => return from_outside(kernel, words),
    };
    kernel.apply(0, address(path), &change).err().map(|_| format!("{path} cannot {}", words[0]))
}

fn from_outside(kernel: &mut Kernel, words: &[&str]) -> Option<String> {
    match *words {
        ["crash"] => kernel.cut_off(0),
        ["send", name, id] => kernel.post(name, id, &Payload::new(id).ok()?),
        ["retry", path] => kernel.decide(0, address(path), Decision::Retry(String::new())),
        ["at", time] => {
            let now = Timestamp::from_millis(time.parse().ok()?);
            while let Some((_, node, due)) = kernel.next_deadline().filter(|it| it.0 <= now) {
                kernel.apply(node, due, &Change::Expired).unwrap();
            }
        }
        ["error", ref blamed @ ..] => {
            for (again, change) in kernel.retry(0, blamed.first().map(|it| address(it))) {
                kernel.apply(0, again, &change).unwrap();
            }
        }
        ["spent"] => return Some(format!("spent {}", kernel.ledger.account(RUN).spent())),
        ["history"] => {
            let mut entries = kernel.history(0).entries;
            entries.sort_by_key(|entry| (entry.past.turn(), entry.identity.name.clone()));
            let entry = |Entry { identity, past, .. }: &Entry| match past {
                Past::Ended(_, outcome) => format!("{} {}", identity.name, outcome_of(outcome)),
                Past::Abandoned(..) => format!("{} abandoned", identity.name),
                Past::Unfinished(_) => format!("{} open", identity.name),
            };
            return Some(format!("[{}]", entries.iter().map(entry).collect::<Vec<_>>().join(", ")));
        }
        _ => panic!("no such step: {words:?}"),
    }
    None
}

fn terms(bound: Usd, words: &[&str]) -> Terms {
    let (request, payee, replaces, hold) = Default::default();
    let key = words.contains(&"keyed").then(|| "key".into());
    let (is_unrepeatable, is_refusable) = (words.contains(&"unrepeatable"), words.contains(&"try"));
    Terms {
        request,
        bound: Bound::Full(bound.into()),
        payee,
        hold,
        key,
        is_unrepeatable,
        is_refusable,
        spare: 0,
        is_transient: false,
        replaces,
    }
}

/// Does what the machine does with a node's wish to begin.
fn begin(kernel: &mut Kernel, path: &str, kind: Kind, until: Option<u64>) -> Option<String> {
    let (scope, name) =
        path.rsplit_once('/').map_or((None, path), |it| (Some(address(it.0)), it.1));
    let until = until.map(Timestamp::from_millis);
    let operation = Box::new(Operation { scope, name: name.into(), kind, until, request: None });
    let change = match kernel.beginning(0, address(path), &operation) {
        Beginning::Record => Change::Begun(operation),
        Beginning::Doubt => Change::Doubted,
        Beginning::Instead(instead) => Change::Unreserved(operation, instead),
        Beginning::Admit => match kernel.admit(0, scope, operation.terms()?) {
            Admission::Grant => Change::Begun(operation),
            Admission::Refuse(why) => Change::Unreserved(operation, Instead::Refused(why)),
            Admission::Hold(_) => return Some(format!("{path} is held")),
            Admission::Queue(_) => return Some(format!("{path} queues")),
        },
        other => return Some(format!("{path}: {other:?}")),
    };
    kernel.apply(0, address(path), &change).unwrap();
    None
}

fn outcome_of(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Returned(value) => format!("= {}", value.json().trim_matches('"')),
        Outcome::Failed(_) => "failed".into(),
        Outcome::Refused(_) => "refused".into(),
        Outcome::Expired => "expired".into(),
    }
}

fn describe(output: Output) -> Option<String> {
    let Output::Event(event) = output else { return None };
    Some(match event {
        EventKind::Settled { call, cost, charge, .. } => format!("{call} {cost} {charge:?}"),
        EventKind::CallRefused { call, reason, .. } => format!("{call} refused {reason}"),
        EventKind::ScopeClosed { scope, spend, .. } => format!("{scope} closed at {spend}"),
        EventKind::Asked { question } => format!("asks {}", question.id()),
        EventKind::Withdrawn { question } => format!("withdraws {question}"),
        _ => return None,
    })
}

macro_rules! cases {
    ($($name:ident: $script:expr => $expected:expr;)*) => {$(
        #[test]
        fn $name() {
            check($script, $expected);
        }
    )*};
}

cases! {
    a_call_is_charged_what_it_reports_or_else_its_bound:
        "call a 10; return a 3 x; call b 10; return b x; history"
        => "a $0.03 Reported; b $0.10 Presumed; [a = x, b = x]";
    a_call_waits_for_those_in_flight_and_is_held_if_it_can_never_fit:
        "call a 60; call b 60; return a 30 x; call b 60; call c 71"
        => "b queues; a $0.30 Reported; c is held";
    a_call_that_asks_to_be_is_refused_and_the_refusal_is_an_outcome:
        "call a 101 try; history"
        => "a refused in the run, the next call needs $1.01, and $1.00 is left; [a refused]";
    a_free_call_fits_a_budget_that_is_overspent:
        "call a 90; return a 200 x; call b 1; call c 0; history"
        => "a $2.00 Overrun; b is held; [a = x, c open]";
    a_call_must_fit_every_scope_around_it:
        "scope s 10; scope s/t 50; call s/t/a 8; call s/b 8; return s/t/a 8 x; call s/t/c 3"
        => "s/b queues; a $0.08 Reported; c refused in scope `s`, the next call needs $0.03, and $0.02 is left";
    a_closed_scope_is_its_output_and_its_spend_stays:
        "scope s; call s/a 5; return s/a 2 x; give s y; history; spent; call s/b 1"
        => "a $0.02 Reported; s closed at $0.02; [s = y]; spent $0.02; s/b: Orphan";
    closing_a_scope_charges_its_calls_in_flight_and_closes_its_questions:
        "scope s; scope s/t; call s/t/a 5; ask s/q; give s y; give s/q late"
        => "asks q:1; a $0.05 Presumed; s closed at $0.05; s/q cannot give";
    outcomes_replay_in_the_order_in_which_they_came:
        "call a 1; call b 1; sleep t 5; return b 1 x; at 5; drop a; history"
        => "b $0.01 Reported; a $0.01 Presumed; [b = x, t expired, a abandoned]";
    an_outcome_is_recorded_once:
        "call a 1; return a 1 x; return a 1 y; ask q 5; at 5; give q late; history"
        => "a $0.01 Reported; a cannot return; asks q:1; q cannot give; [a = x, q expired]";
    a_cost_over_the_bound_outlasts_a_crash_and_takes_room_at_once:
        "call a 10; charge a 95; call b 10; crash"
        => "b queues; a $0.95 Overrun";
    a_call_whose_work_never_began_costs_nothing_and_is_not_in_doubt:
        "call a 10 unrepeatable; unmade a; call a 10 unrepeatable; history"
        => "a $0.00 Reported; [a open]";
    after_a_crash_only_an_unrepeatable_call_goes_to_a_person:
        "call a 0 unrepeatable; crash; call b 0; crash; call b 0; call a 0; call a 0; retry a; call a 0; return a 0 x"
        => "a $0.00 Presumed; b $0.00 Presumed; asks a:1; a: Waiting; a $0.00 Reported";
    work_that_does_not_know_asks_a_person_at_once:
        "call a 0 unrepeatable; unsure a 0; call b 0; unsure b 0; history"
        => "a $0.00 Reported; asks a:1; b $0.00 Reported; [b failed, a open]";
    a_dropped_question_is_withdrawn:
        "ask q; drop q; give q late; history"
        => "asks q:1; withdraws q:1; q cannot give; [q abandoned]";
    an_event_may_come_early_or_twice:
        "send e 1; send e 1; receive e; scope s; receive s/e; send e 2; history"
        => "[e = 1, e = 2]";
    an_event_that_was_dropped_unread_goes_to_the_next_receiver:
        "receive e; send e 1; send e 2; drop e; scope s; receive s/e; history"
        => "[e abandoned, e = 1]";
    an_error_reopens_the_failures_that_nothing_was_built_on:
        "call a 0; fail a 0; call b 0; return b 0 x; call c 0; fail c 0; error; history"
        => "a $0.00 Reported; b $0.00 Reported; c $0.00 Reported; [a failed, b = x, c open]";
    an_error_reopens_the_failure_that_it_came_from:
        "call a 0; fail a 0; call b 0; return b 0 x; error a; history"
        => "a $0.00 Reported; b $0.00 Reported; [b = x, a open]";
    an_error_reopens_a_timeout_and_not_an_earlier_sleep:
        "sleep s 1; at 1; call a 0; sleep t 2; at 2; drop a; error; history"
        => "a $0.00 Presumed; [s expired, a open]";
    a_result_that_came_too_late_is_not_paid_for_again:
        "call a 5; return a 5 x; drop a; history; error; history"
        => "a $0.05 Reported; [a abandoned]; [a = x]";
    an_unrepeatable_call_with_a_key_happens_once_in_any_scope:
        "scope s; call s/a 0 unrepeatable keyed; return s/a 0 x; give s y; call a 0 unrepeatable keyed; history"
        => "a $0.00 Reported; s closed at $0.00; [s = y, a = x]";
    one_that_was_dropped_is_not_made_again_elsewhere_unasked:
        "scope s; call s/a 0 unrepeatable keyed; drop s/a; call a 0 unrepeatable keyed"
        => "a $0.00 Presumed; asks a:1";
    a_crash_ends_a_sleep_and_not_a_deadline:
        "sleep s 5; receive e 5; crash; at 9; history"
        => "[e expired]";
    an_unrepeatable_call_that_failed_goes_to_a_person_on_a_resume:
        "call a 0 unrepeatable; fail a 0; error a; call a 0 unrepeatable"
        => "a $0.00 Reported; asks a:1";
}
