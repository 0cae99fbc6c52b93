use flyball_contracts::{Proposal, Timestamp};

use crate::{Step, Steps};

const STEPS: [(&str, &str); 4] = [
    (
        "observe",
        "Give figures on recent work, such as its speed and its rate of errors, and note anything unusual.",
    ),
    ("reflect", "Find the patterns in those figures, and say what is likely to cause them."),
    (
        "hypothesize",
        "Propose specific changes, each with your confidence from 0 to 1 that it will help.",
    ),
    (
        "validate",
        "Try each change by a benchmark or a simulation, and give pass or fail with the measured gain. If you cannot run one, say how it should be tried.",
    ),
];

/// The improvement cycle: observe, reflect, hypothesize, validate. It runs on [`Steps`] like any other.
///
/// ```
/// use flyball_reasoning::Cycle;
/// use flyball_reasoning::contracts::Timestamp;
///
/// let (mut steps, now) = (Cycle::start(), Timestamp::default());
/// while let Some(tool) = steps.tool() {
///     assert!(Cycle::proposal(&steps, now).is_none());
///     tool.run(&mut steps, serde_json::json!({"said": tool.spec().name()}), now)?;
/// }
/// assert_eq!(Cycle::proposal(&steps, now).unwrap().reflections["said"], "reasoning_reflect");
/// # Ok::<(), flyball_reasoning::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Cycle;

impl Cycle {
    /// The four steps, to give them schemas before they are [started](Steps::new).
    pub fn steps() -> [Step; 4] {
        std::array::from_fn(|index| {
            let (name, description) = STEPS[index];
            Step::new(name, description, index as i64 + 1).expect("the names are valid")
        })
    }

    /// The cycle at its first step.
    pub fn start() -> Steps {
        Steps::new(Self::steps()).expect("the names differ")
    }

    /// The four outputs as a proposal that awaits review, once all four steps are completed. A step
    /// that had no output gives an empty part. Nothing is stored.
    pub fn proposal(steps: &Steps, now: Timestamp) -> Option<Proposal> {
        let mut proposal = Proposal::new(now);
        let Proposal { observations, reflections, hypotheses, validations, .. } = &mut proposal;
        for ((name, _), part) in
            STEPS.iter().zip([observations, reflections, hypotheses, validations])
        {
            steps.completed_at(name)?;
            let output = steps.outputs().find(|(step, _)| step == name);
            *part = output.and_then(|(_, output)| output.as_object()).cloned().unwrap_or_default();
        }
        Some(proposal)
    }
}
