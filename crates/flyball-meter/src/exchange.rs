//! One request, from its body to its settlement.

use std::sync::Arc;

use flyball_contracts::{Payload, Spend};
use flyball_engine::{Reservation, Shortage};
use flyball_models::metering::{cause, finish_in, message_in};
use http_body_util::{BodyExt, Limited};
use hyper::Response;
use hyper::body::Bytes;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap};
use reqwest::RequestBuilder;
use serde_json::json;
use tokio::sync::oneshot;

use crate::admission::{Admitted, admit, all_output};
use crate::counts::Outline;
use crate::refusal::{MAX_REQUEST_BYTES, Refusal};
use crate::relay::{Body, Relay, whole};
use crate::route::Route;
use crate::session::{Model, Session};
use crate::statement::Obstacle;
use crate::upstream::Upstream;
use crate::wire::{Billed, Flaw, Reader, Request, Wire};

type Answer = Result<Response<Body>, Refusal>;

/// A request that has arrived whole, on a route that is known.
pub(crate) struct Arrived {
    /// Its place among the session's upstreams.
    pub(crate) upstream: usize,
    pub(crate) route: Route,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

/// A request whose bound is reserved.
struct Exchange {
    session: Arc<Session>,
    upstream: usize,
    wire: Wire,
    hides_usage: bool,
    model: Arc<Model>,
    bound: Spend,
    /// The cap on the output of all the request's choices together.
    cap: u32,
    lowered: Option<(Shortage, Spend)>,
}

impl From<Flaw> for Refusal {
    fn from(flaw: Flaw) -> Self {
        match flaw {
            Flaw::Unreadable(why) => Self::Unreadable(why),
            Flaw::Unbounded(what) => Self::Unbounded(what),
        }
    }
}

/// Until it has a reservation, this may be dropped, as it is when the program hangs up.
pub(crate) async fn answer(session: &Arc<Session>, arrived: Arrived) -> Answer {
    let upstream = &session.settings.upstreams[arrived.upstream];
    let outgoing =
        upstream.request(&arrived.route, &arrived.headers).map_err(Refusal::Unanswered)?;
    let Some(wire) = arrived.route.wire else {
        let response = outgoing.body(arrived.body).send().await;
        return masked(upstream, response.map_err(|it| Refusal::Unanswered(cause(&it)))?)
            .await
            .map(|it| it.map(whole));
    };
    let mut model = String::new();
    let started = async {
        let request = Request::read(wire, arrived.route.model.as_deref(), &arrived.body)?;
        model.clone_from(&request.model);
        start(session, arrived.upstream, request, outgoing).await
    };
    let answer = started.await.inspect_err(|refusal| session.note_refusal(&model, refusal))?;
    drop(arrived);
    answer.await.unwrap_or(Err(Refusal::Stopping))
}

async fn start(
    session: &Arc<Session>,
    upstream: usize,
    request: Request<'_>,
    outgoing: RequestBuilder,
) -> Result<oneshot::Receiver<Answer>, Refusal> {
    let model =
        session.model(&session.settings.upstreams[upstream], request.wire, &request.model)?;
    let outline = Outline::of(&request);
    let input = model.counts().input_bound(&request, &outline);
    let Admitted { reservation, bound, cap, lowered } =
        admit(session, &model, &request, input).await?;
    let (wire, hides_usage, all_output) =
        (request.wire, request.gets_unasked_usage(), all_output(&request, cap));
    let outgoing = match request.capped(input, cap, &model.tariff) {
        Ok(body) => outgoing.body(body),
        Err(flaw) => {
            let refusal = Refusal::from(flaw);
            reservation.settle(Some(Spend::ZERO), Err(refusal.message()));
            return Err(refusal);
        }
    };
    // The bound stands in the statement until the cost is known, since this task may be cut off.
    session.statement.send_modify(|statement| {
        let line = statement.models.entry(model.name.clone()).or_default();
        (line.requests, line.spend, line.presumed) =
            (line.requests + 1, line.spend + bound, line.presumed + bound);
        statement.lowered += u32::from(lowered.is_some());
    });
    let exchange = Exchange {
        session: session.clone(),
        upstream,
        wire,
        hides_usage,
        model,
        bound,
        cap: all_output,
        lowered,
    };
    let (reply, answer) = oneshot::channel();
    // A task of its own reads the reply to the end even if the program hangs up.
    session.exchanges.spawn(exchange.forward(outgoing, reply, reservation, outline));
    Ok(answer)
}

impl Exchange {
    async fn forward(
        self,
        outgoing: RequestBuilder,
        reply: oneshot::Sender<Answer>,
        reservation: Reservation,
        outline: Outline,
    ) {
        let failed = |cost, error| Billed { usage: None, cost, error: Some(error) };
        let (answer, billed) = match outgoing.send().await {
            Ok(response) if response.status().is_success() => {
                return self.relay(response, reply, reservation, outline).await;
            }
            Ok(response) => match masked(self.upstream(), response).await {
                Ok(response) => {
                    let (status, body) = (response.status().as_u16(), response.body().clone());
                    (
                        Ok(response.map(whole)),
                        failed(self.model.tariff.cost_of_refusal(status, &body), body),
                    )
                }
                Err(refusal) => {
                    let why = refusal.message();
                    (Err(refusal), failed(None, why))
                }
            },
            // A request that was never sent costs nothing.
            Err(error) => {
                let refusal = Refusal::Unanswered(cause(&error));
                let billed = failed(error.is_connect().then_some(Spend::ZERO), refusal.message());
                (Err(refusal), billed)
            }
        };
        let status = answer.as_ref().ok().map(|it| it.status().as_u16());
        self.settle(reservation, outline, billed, status);
        drop(reply.send(answer));
    }

    async fn relay(
        self,
        mut response: reqwest::Response,
        reply: oneshot::Sender<Answer>,
        reservation: Reservation,
        outline: Outline,
    ) {
        let kind = response.headers().get(CONTENT_TYPE).map(|it| it.as_bytes());
        let is_stream = kind.is_some_and(|it| it.starts_with(b"text/event-stream"));
        let (relay, body) = Relay::new();
        let mut head = head_of(self.upstream(), &response, body);
        let mut reader = Reader::whole(self.wire);
        match response.headers().get(CONTENT_LENGTH) {
            _ if is_stream => reader = Reader::stream(self.wire, self.hides_usage),
            Some(length) => drop(head.headers_mut().insert(CONTENT_LENGTH, length.clone())),
            None => {}
        }
        drop(reply.send(Ok(head)));
        let ending = loop {
            match response.chunk().await {
                Ok(Some(bytes)) => relay.send(reader.push(bytes)).await,
                ending => break ending,
            }
        };
        let (rest, mut billed) = reader.finish(&self.model.tariff, self.cap);
        // Gemini's counts are running totals, and another candidate may have gone on after them.
        if ending.is_err() && self.wire == Wire::Gemini {
            (billed.usage, billed.cost) = (None, None);
        }
        if let (Err(error), None) = (&ending, billed.usage) {
            billed.error = Some(format!("the reply broke off: {}", cause(error)));
        }
        self.settle(reservation, outline, billed, None);
        relay.send(rest).await;
        if ending.is_err() {
            relay.abort().await;
        }
    }

    /// `status` is that of a refusal by the provider.
    fn settle(
        &self,
        reservation: Reservation,
        outline: Outline,
        billed: Billed,
        status: Option<u16>,
    ) {
        let Billed { usage, cost, error } = billed;
        let failure = error.map(|body| {
            let is_own = status == Some(413) || finish_in(&body).is_some();
            let status = status.map(|it| format!("HTTP {it}: ")).unwrap_or_default();
            let why = format!(
                "{}: {status}{}",
                self.model.name,
                message_in(&self.upstream().masked(&body))
            );
            (if is_own { Obstacle::Request } else { Obstacle::Service }, why)
        });
        if let Some(usage) = usage {
            self.model.counts().note(outline, usage);
        }
        let counts =
            usage.map(|it| json!({"input_tokens": it.input(), "output_tokens": it.output()}));
        let result = match &failure {
            Some((_, why)) => Err(why.clone()),
            None => Ok(Payload::new(&counts).unwrap_or_default()),
        };
        reservation.settle(cost, result);
        self.session.statement.send_modify(|statement| {
            let line = statement.models.entry(self.model.name.clone()).or_default();
            if let Some(cost) = cost {
                line.spend = line.spend.saturating_sub(self.bound) + cost;
                line.presumed = line.presumed.saturating_sub(self.bound);
            }
            if let Some(cost) = cost.map(Spend::usd).filter(|cost| *cost > self.bound.usd()) {
                statement.overrun = Some(format!(
                    "a reply of {} cost {cost}, though its bound was {}; check that the server obeys caps on output",
                    self.model.name,
                    self.bound.usd()
                ));
            }
            if self.lowered.is_some() {
                let is_cut = usage.is_some_and(|it| it.output() >= self.cap.into());
                statement.cut_short = self.lowered.clone().filter(|_| is_cut);
            }
            match failure {
                Some(failure) => drop(statement.failures.insert(self.model.name.clone(), failure)),
                None => statement
                    .failures
                    .retain(|name, _| *name != self.model.name && !name.is_empty()),
            }
        });
    }

    fn upstream(&self) -> &Upstream {
        &self.session.settings.upstreams[self.upstream]
    }
}

fn head_of<T>(upstream: &Upstream, response: &reqwest::Response, body: T) -> Response<T> {
    let mut head = Response::new(body);
    (*head.status_mut(), *head.headers_mut()) =
        (response.status(), upstream.passable(response.headers()));
    head
}

/// A reply that is no model's, and so may quote the key.
async fn masked(
    upstream: &Upstream,
    response: reqwest::Response,
) -> Result<Response<String>, Refusal> {
    let head = head_of(upstream, &response, ());
    let body = Limited::new(reqwest::Body::from(response), MAX_REQUEST_BYTES).collect().await;
    let body = body.map_err(|error| Refusal::Unanswered(error.to_string()))?.to_bytes();
    Ok(head.map(|()| upstream.masked(&String::from_utf8_lossy(&body))))
}
