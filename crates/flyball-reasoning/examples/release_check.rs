//! Walks a scripted model through three steps. It sends one invalid output, and is told what to mend.

#![expect(clippy::print_stdout, reason = "an example")]

use flyball_reasoning::contracts::Timestamp;
use flyball_reasoning::{Step, Steps};
use serde_json::json;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let decision = json!({"required": ["ship"], "properties": {"ship": {"type": "boolean"}}});
    let mut steps = Steps::new([
        Step::new("read", "Read the list of changes.", 1)?,
        Step::new("risks", "List what could go wrong.", 2)?,
        Step::new("decide", "Decide whether to ship.", 3)?.with_schema(decision)?,
    ])?;

    let scripted = [
        json!({"changes": 12}),
        json!({"risks": ["the migration"]}),
        json!({"ship": "maybe"}),
        json!({"ship": false}),
    ];
    for arguments in scripted {
        // A real model is offered `tool.spec()`, and is sent the result or the refusal.
        let tool = steps.tool().ok_or("all steps are finished")?;
        match tool.run(&mut steps, arguments, Timestamp::default()) {
            Ok(advance) => println!("{}: {}%", advance.step(), advance.progress().percentage()),
            Err(refusal) => println!("refused: {refusal}"),
        }
        // The steps can be stored at any point, and go on in another process.
        steps = serde_json::from_str(&serde_json::to_string(&steps)?)?;
    }
    assert_eq!(steps.outputs().last(), Some(("decide", &json!({"ship": false}))));
    Ok(())
}
