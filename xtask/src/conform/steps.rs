use anyhow::{Context, Result};
use flyball_contracts::Timestamp;
use flyball_reasoning::{Cycle, Step, StepTool, Steps};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Op {
    Complete { name: String, output: Option<Value> },
    Skip { name: String },
    Current,
    IsAvailable { name: String },
    CanSkip { name: String },
    IsComplete,
    Progress,
    Outputs,
    Tools,
    RunTool { args: Value },
    HoldTool,
    RunHeldTool { args: Value },
    Proposal { now: Timestamp },
}

pub(super) fn run(input: &Value) -> Result<Value> {
    let is_cycle = input["steps"] == "cycle";
    let mut steps = if is_cycle {
        Cycle::start()
    } else {
        Steps::new(Vec::<Step>::deserialize(&input["steps"])?)?
    };
    let describe = |tool: StepTool| {
        let mut described = json!(tool.spec());
        described["permission"] = json!(tool.permission());
        // The cases have no wording for the cycle.
        if let Some(members) = described.as_object_mut().filter(|_| is_cycle) {
            members.remove("description");
        }
        described
    };
    let (mut held, mut results, now) = (None, Vec::new(), Timestamp::default());
    for op in Vec::<Op>::deserialize(&input["ops"])? {
        let result = match op {
            Op::Complete { name, output } => steps.complete(&name, output, now).map(Value::from),
            Op::Skip { name } => steps.skip(&name).map(Value::from),
            Op::Current => Ok(json!(steps.current().map(Step::name))),
            Op::IsAvailable { name } => Ok(json!(steps.is_available(&name))),
            Op::CanSkip { name } => Ok(json!(steps.can_skip(&name))),
            Op::IsComplete => Ok(json!(steps.is_complete())),
            Op::Progress => Ok(json!(steps.progress())),
            Op::Outputs => Ok(json!(steps.outputs().collect::<Vec<_>>())),
            Op::Tools => Ok(steps.tool().into_iter().map(describe).collect()),
            Op::RunTool { args } => {
                steps.tool().context("no tool")?.run(&mut steps, args, now).map(|it| json!(it))
            }
            Op::HoldTool => {
                held = steps.tool();
                Ok(json!(held.as_ref().map(|tool| tool.spec().name())))
            }
            Op::RunHeldTool { args } => held
                .as_ref()
                .context("no tool is held")?
                .run(&mut steps, args, now)
                .map(|it| json!(it)),
            Op::Proposal { now } => Ok(json!(Cycle::proposal(&steps, now))),
        };
        results.push(
            result.map_or_else(|error| json!({"error": error.kind()}), |ok| json!({"ok": ok})),
        );
        // So that every case also shows that the machine can be stored at any point.
        steps = serde_json::from_value(json!(steps))?;
    }
    let statuses: Vec<_> = steps.statuses().map(|(step, status)| (step.name(), status)).collect();
    Ok(json!({"results": results, "statuses": statuses}))
}
