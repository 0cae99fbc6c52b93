//! What the tests with scripted models share.

use flyball_tests::server::{Answer, Received, Say, Server};
use serde_json::{Value, json};

/// The node that sent a request, told by what it asks for.
pub(crate) fn node_of(request: &Received) -> &'static str {
    let marks = [
        ("You plan a change", "plan"),
        ("You vote on a plan", "vote"),
        ("You change a git repository", "implement"),
        ("You review a change", "review"),
    ];
    marks.into_iter().find(|(mark, _)| request.has(mark)).map_or("parsimony", |(_, node)| node)
}

pub(crate) fn sent_by(server: &Server, node: &str) -> Vec<Received> {
    server.received().into_iter().filter(|request| node_of(request) == node).collect()
}

pub(crate) fn is_for_child(request: &Received, id: &str) -> bool {
    request.has(&format!("## Goal of your part\nDo {id}\n"))
}

/// A plan whose children each have at most one check.
pub(crate) fn plan(approach: &str, children: &[(&str, &str)]) -> Say {
    let children = children.iter().map(|(id, check)| {
        let checks: Vec<_> = [check].into_iter().filter(|check| !check.is_empty()).collect();
        json!({"id": id, "goal": format!("Do {id}"), "checks": checks, "after": []})
    });
    Say::text(json!({"approach": approach, "children": children.collect::<Value>()}))
}

pub(crate) fn ballot(vote: &str, reasoning: &str) -> Say {
    Say::text(json!({"reasoning": reasoning, "vote": vote}))
}

pub(crate) fn write(path: &str, content: &str) -> Say {
    Say::call("write", json!({"path": path, "content": content}))
}

/// A model that plans one child, writes the file `made`, and approves of everything.
pub(crate) fn agreeable(request: &Received) -> Say {
    match node_of(request) {
        "plan" if request.has("split into children already") => {
            Say::text(json!({"approach": "Go"}))
        }
        "plan" => plan("Just do it", &[("work", "")]),
        "vote" => ballot("approve", "Fine"),
        "implement" if request.turn() == 0 => write("made", "yes\n"),
        "implement" => Say::text("Finished"),
        _ => Say::text(json!({"findings": [], "ruling": "approve"})),
    }
}

/// A model whose implementer follows this script, and which is otherwise agreeable.
pub(crate) fn implementer(script: impl Fn(&Received) -> Answer + Send + Sync + 'static) -> Server {
    Server::start(move |request| match node_of(request) {
        "implement" => script(request),
        _ => request.reply(agreeable(request)),
    })
}

/// A `[models.NAME]` at a dollar for a million tokens in, and two for a million out.
pub(crate) fn model_table(name: &str, api: &str, server: &Server) -> String {
    let url = server.url();
    format!(
        "[models.{name}]\napi = '{api}'\nbase_url = '{url}'\nprice = {{ input = 1, output = 2 }}\n"
    )
}

/// A task with the model `m`, whose table comes last, and a budget of two dollars.
pub(crate) fn model_task(top: &str, api: &str, server: &Server) -> String {
    let model = model_table("m", api, server);
    format!("goal = 'A goal'\nmodel = 'm'\nbudget = {{ usd = 2 }}\n{top}\n{model}")
}
