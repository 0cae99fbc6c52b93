//! Why the meter does not forward a request, in the form of each API's own errors.

use flyball_contracts::Spend;
use flyball_engine::Shortage;
use hyper::header::HeaderValue;
use hyper::{Response, StatusCode};
use serde_json::json;

use crate::relay::{Body, whole};
use crate::wire::Wire;

pub(crate) const MAX_REQUEST_BYTES: usize = 32 << 20;

#[derive(Debug)]
pub(crate) enum Refusal {
    Token,
    /// With the method and the path.
    Route(String),
    TooLarge,
    /// The request is malformed. The text says how.
    Unreadable(String),
    /// The text names the part of the request whose cost has no bound.
    Unbounded(String),
    /// With the model.
    Unpriced(String),
    /// With the variable that should hold the key.
    NoKey(&'static str),
    /// With the least that the request needs.
    Budget(Shortage, Spend),
    Stopping,
    /// The provider gave no answer. The text says why.
    Unanswered(String),
}

impl Refusal {
    pub(crate) fn message(&self) -> String {
        match self {
            Self::Token => "the token is wrong or has expired; have the program use the key variable that it was started with, and no saved key or login".into(),
            Self::Route(route) => format!("{route} is not a route whose cost can be bounded; use Messages, Chat Completions, Responses or generateContent"),
            Self::TooLarge => "the request is over the limit of 32 MiB; shorten the conversation".into(),
            Self::Unreadable(why) => format!("the request cannot be read: {why}"),
            Self::Unbounded(what) => format!("the cost of {what} has no bound; send the request without it"),
            Self::Unpriced(model) => format!("no price is known for model `{model}`; check its name, run `flyball prices update`, or give the meter its price: `--price {model}=IN,OUT`, or for a new run of an agent, `meter.prices` in the task file"),
            Self::NoKey(variable) => format!("there is no key for this provider; set {variable} where the meter is started"),
            Self::Budget(shortage, _) => format!("the budget has too little left: {}; going on takes a higher limit", shortage.reason),
            Self::Stopping => "the run is stopping, or a reply has cost more than its bound; no further request is made".into(),
            Self::Unanswered(why) => format!("the provider did not answer: {why}; check its address, and try again"),
        }
    }

    /// `final_status` is the one at which the program gives up at once.
    pub(crate) fn response(&self, wire: Wire, final_status: StatusCode) -> Response<Body> {
        use StatusCode as Status;
        let (status, kind, google) = match self {
            Self::Token | Self::NoKey(_) => {
                (Status::UNAUTHORIZED, "authentication_error", "UNAUTHENTICATED")
            }
            Self::Route(_) => (Status::NOT_FOUND, "not_found_error", "NOT_FOUND"),
            Self::TooLarge => (Status::PAYLOAD_TOO_LARGE, "request_too_large", "INVALID_ARGUMENT"),
            Self::Unreadable(_) | Self::Unbounded(_) | Self::Unpriced(_) => {
                (final_status, "invalid_request_error", "INVALID_ARGUMENT")
            }
            Self::Budget(..) | Self::Stopping => {
                (final_status, "billing_error", "FAILED_PRECONDITION")
            }
            Self::Unanswered(_) => (Status::BAD_GATEWAY, "api_error", "UNAVAILABLE"),
        };
        let message = format!("Flyball's meter: {}", self.message());
        let body = match wire {
            Wire::Messages => json!({"type": "error", "error": {"type": kind, "message": message}}),
            Wire::Chat | Wire::Responses => {
                json!({"error": {"message": message, "type": kind, "param": null, "code": kind}})
            }
            Wire::Gemini => {
                json!({"error": {"code": status.as_u16(), "message": message, "status": google}})
            }
        };
        let mut response = Response::new(whole(body.to_string()));
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert("content-type", HeaderValue::from_static("application/json"));
        if !matches!(self, Self::Unanswered(_)) {
            headers.insert("x-should-retry", HeaderValue::from_static("false"));
        }
        response
    }
}
