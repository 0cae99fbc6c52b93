//! The step machine as MCP tools.

use flyball::contracts::Clock;
use flyball::engine::SystemClock;
use flyball::reasoning::Steps;
use rmcp::model::{Tool, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Map, Value, json};

const FIXED_TOOL: &str = "reasoning";
const DESCRIPTION: &str = "Guides you through reasoning steps, one at a time. Call it with no \
    arguments to see the current step. Then do what that asks, and call it with `step` and `output`; \
    each result gives the next step.";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Offer {
    /// Many clients never list the tools a second time.
    FixedTool,
    ToolPerStep,
}

pub(super) struct Guide {
    start: Steps,
    steps: Steps,
    offer: Offer,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Arguments {
    step: Option<String>,
    output: Option<Value>,
    skip: bool,
    restart: bool,
}

impl Guide {
    pub(super) fn new(steps: Steps, offer: Offer) -> Self {
        Self { start: steps.clone(), steps, offer }
    }

    pub(super) fn tool(&self) -> Option<Tool> {
        let tool = match self.offer {
            Offer::ToolPerStep => {
                let tool = self.steps.tool()?;
                super::tool(tool.spec().name(), tool.spec().description(), tool.spec().parameters())
            }
            Offer::FixedTool => {
                let properties = json!({
                    "step": {"type": "string", "description": "The name of the current step, to finish it"},
                    "output": {"type": "object", "description": "What the step asks for"},
                    "skip": {"type": "boolean", "description": "Skip `step`, which must be optional"},
                    "restart": {"type": "boolean", "description": "Forget all steps, and start from the first"},
                });
                super::tool(
                    FIXED_TOOL,
                    DESCRIPTION,
                    &json!({"type": "object", "properties": properties}),
                )
            }
        };
        Some(tool.with_annotations(ToolAnnotations::new().destructive(false).open_world(false)))
    }

    /// `None` if the tool is none of the guide's.
    pub(super) fn call(&mut self, tool: &str, arguments: &Value) -> Option<Result<Value, String>> {
        let result = match self.offer {
            Offer::FixedTool => (tool == FIXED_TOOL).then(|| self.call_fixed(arguments))?,
            Offer::ToolPerStep => self.call_step(tool.strip_prefix("reasoning_")?, arguments),
        };
        Some(result.map_err(|error| error.to_string()))
    }

    fn call_step(
        &mut self,
        name: &str,
        arguments: &Value,
    ) -> Result<Value, Box<dyn std::error::Error>> {
        let now = SystemClock::new().now();
        match self.steps.tool().filter(|_| self.steps.is_available(name)) {
            Some(tool) => Ok(json!(tool.run(&mut self.steps, arguments.clone(), now)?)),
            // This fails, and names the current step.
            None => Ok(self.steps.complete(name, None, now)?.into()),
        }
    }

    fn call_fixed(&mut self, arguments: &Value) -> Result<Value, Box<dyn std::error::Error>> {
        match Arguments::deserialize(arguments)? {
            Arguments { restart: true, step: None, .. } => self.steps = self.start.clone(),
            Arguments { restart: true, .. } => return Err("give `restart` alone".into()),
            Arguments { step: Some(step), skip: true, .. } => self.steps.skip(&step)?,
            Arguments { step: Some(step), output: None, .. } if self.steps.is_available(&step) => {
                return Err("give the step's `output`, or `skip` if it is optional".into());
            }
            Arguments { step: Some(step), output, .. } => {
                self.steps.complete(&step, output, SystemClock::new().now())?
            }
            Arguments { output: None, skip: false, .. } => {}
            _ => {
                let current = self.steps.current().map_or("none", |step| step.name());
                return Err(format!("name the step in `step`; the current one is {current}").into());
            }
        }
        let mut state = json!({"current": self.steps.current(), "progress": self.steps.progress(), "complete": self.steps.is_complete()});
        if self.steps.is_complete() {
            let outputs =
                self.steps.outputs().map(|(name, output)| (name.to_owned(), output.clone()));
            state["outputs"] = outputs.collect::<Map<_, _>>().into();
        }
        Ok(state)
    }
}
