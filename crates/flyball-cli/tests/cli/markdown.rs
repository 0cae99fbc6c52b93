//! The summary for a pull request. Its model is scripted.

use flyball_tests::server::Server;

use crate::sandbox::Sandbox;
use crate::scripted::{agreeable, model_task};

#[test]
fn it_has_the_checks_the_children_and_the_spend_and_no_markup_of_anyone_elses() {
    let server = Server::start(|request| request.reply_using(agreeable(request), 100, 10));
    let task = model_task("checks = ['test -f made || true | grep *_x_*']", "openai", &server);
    let sandbox =
        Sandbox::with_task(&task.replace("'A goal'", "\"Fix #1 <b>for</b> @all\\n```\\n# More\""));
    sandbox.run().exits(0);
    let summary = sandbox.flyball("show t --markdown").exits(0).stdout.replace('\u{2060}', "·");
    insta::with_settings!({filters => [(r"\b[0-9a-f]{10}\b", "COMMIT")]}, {
        insta::assert_snapshot!(summary);
    });
}
