//! No terminal can crash-loop the controller. No I/O.
//!
//! A step is recorded in the status before it is taken. If the record says that it is under way
//! and this process did not begin it, then whoever did has died. That may have been another
//! terminal's doing, so the step is tried again with no other beside it. After [`MAX_TRIES`] the
//! terminal is set aside, until its spec changes or a retry is asked for.

use jiff::Timestamp;
use lastcall_api::ReadyReason::{self, Invalid, Quarantined};
use lastcall_api::terminal::{Handling, HandlingState, Phase, READY, Span};

use super::plan::{self, Facts, Plan};
use super::settings::Settings;
use super::step_error::StepError;
use crate::cache::terminal::TerminalSummary;

/// Interruptions or panics before a terminal is set aside.
pub const MAX_TRIES: u8 = 3;
/// The wait after an error doubles this many times, to 16 s: about one sweep.
const DOUBLINGS: u8 = 4;

/// What this process remembers of handling one version of one terminal.
#[derive(Clone, Debug, Default)]
pub struct Attempt {
    generation: Option<i64>,
    retry: Option<String>,
    /// The step that this process began, and has not panicked in.
    step: Option<&'static str>,
    /// Which try that was. The status cannot say, if the write that records it lost a race.
    tries: u8,
    /// Why that step did not succeed, and when to try it again.
    error: Option<(StepError, Timestamp)>,
    errors: u8,
    panics: u8,
}

impl Attempt {
    /// `remembered`, unless the terminal has since been given a fresh start.
    pub fn of(terminal: &TerminalSummary, remembered: Option<&Self>) -> Self {
        let (generation, retry) = (terminal.metadata.generation, terminal.retry.clone());
        let remembered =
            remembered.filter(|attempt| attempt.generation == generation && attempt.retry == retry);
        remembered.cloned().unwrap_or(Self {
            generation,
            retry,
            ..Self::default()
        })
    }

    /// Notes that the step of `plan`, if it has one, is about to be recorded and taken.
    pub fn begin(&mut self, plan: &Plan) {
        let Some(step) = plan.step.as_ref().map(plan::Step::name) else {
            return;
        };
        self.tries = plan
            .status
            .handling
            .as_ref()
            .map_or(0, |handling| handling.tries);
        if self.step.replace(step) != Some(step) {
            (self.error, self.errors) = (None, 0);
        }
    }

    pub fn end(&mut self, outcome: Result<(), StepError>, now: Timestamp) {
        // What has our name is often the last terminal's, and about to go.
        let doublings = if matches!(&outcome, Err(error) if error.reason == ReadyReason::NameTaken)
        {
            2
        } else {
            DOUBLINGS
        };
        let wait = Span::seconds(1 << self.errors.min(doublings));
        self.error = outcome.err().map(|error| (error, wait.after(now)));
        self.errors = self.errors.saturating_add(1);
    }

    pub fn panic(&mut self) {
        (self.step, self.error) = (None, None);
        self.panics = self.panics.saturating_add(1);
    }

    /// Whether there is anything to remember once the status says that no step is under way.
    pub fn is_spent(&self) -> bool {
        self.error.is_none() && self.panics == 0
    }
}

/// The plan for `terminal`, less any step that may not be tried now.
pub fn guarded_plan(
    terminal: &TerminalSummary,
    facts: &Facts,
    attempt: &Attempt,
    settings: &Settings,
    now: Timestamp,
) -> Plan {
    let reason = terminal
        .status
        .condition(READY)
        .and_then(|ready| ReadyReason::parse(&ready.reason));
    let recorded = terminal
        .status
        .handling
        .as_ref()
        .filter(|_| !terminal.has_unobserved_change());
    let aside = matches!(reason, Some(Quarantined | Invalid)) && !terminal.has_unobserved_change();
    if attempt.panics >= MAX_TRIES && !aside {
        // The panic may be in the planning, so this does none.
        let step = recorded
            .filter(|handling| handling.state == HandlingState::InProgress)
            .map_or("Plan", |handling| &handling.step);
        let why = format!(
            "The controller panicked {MAX_TRIES} times in step {step}; its log says where."
        );
        return set_aside(
            Plan::from_status(terminal, now),
            Quarantined,
            step,
            MAX_TRIES,
            &why,
        );
    }
    let untouched = || plan::report_only(terminal, facts, now);
    let spec = match &terminal.spec {
        _ if aside => return untouched(),
        Ok(spec) => spec,
        Err(why) => {
            return set_aside(
                untouched(),
                Invalid,
                "Decode",
                1,
                &format!("The terminal cannot be read: {why}."),
            );
        }
    };

    let mut plan = plan::next_step(terminal, spec, facts, settings, now);
    let Some(step) = plan.step.as_ref().map(plan::Step::name) else {
        // A new process has heard no agent yet. The step that killed the last one keeps its tries.
        let postponed = plan.postponed.as_ref().map(plan::Step::name);
        if let Some(handling) = &mut plan.status.handling
            && postponed != Some(&handling.step)
        {
            (handling.state, handling.message) = (HandlingState::Done, None);
        }
        return plan;
    };
    let begun = recorded
        .filter(|handling| handling.step == step && handling.state == HandlingState::InProgress);
    let begun = begun.map_or(0, |handling| handling.tries);
    let tries = match &attempt.error {
        _ if attempt.step != Some(step) => begun.saturating_add(1),
        None => attempt.tries.max(1),
        Some((error, again)) => return after_error(plan, step, error, *again),
    };
    if tries > MAX_TRIES {
        let why = format!("The controller died {MAX_TRIES} times in step {step}.");
        return set_aside(untouched(), Quarantined, step, MAX_TRIES, &why);
    }
    plan.alone = tries > 1;
    plan.status.handling = Some(Handling {
        step: step.into(),
        state: HandlingState::InProgress,
        tries,
        message: None,
    });
    plan
}

/// Shows an error. The status stays as it is while the step is tried again, so that a refusal
/// that lasts costs no more writes; this process has lived through the step once already.
fn after_error(mut plan: Plan, step: &str, error: &StepError, again: Timestamp) -> Plan {
    let StepError { reason, message } = error;
    if *reason == Invalid {
        return set_aside(plan, Invalid, step, 1, message);
    }
    let handling = Handling {
        step: step.into(),
        state: HandlingState::Failed,
        tries: 0,
        message: Some(message.clone()),
    };
    plan.status.handling = Some(handling);
    match plan.status.phase {
        Some(Phase::AwaitingApproval) => {
            let awaited = plan
                .status
                .condition(READY)
                .map_or("", |ready| &ready.message);
            let message = format!("{awaited} No capacity is held meanwhile. {message}");
            plan.say(
                Phase::AwaitingApproval,
                ReadyReason::CapacityNotHeld,
                message,
            );
        }
        Some(Phase::Provisioning) => plan.say(Phase::Provisioning, *reason, message),
        // `Ready` has something more important to say; `handling` has the message.
        _ => {}
    }
    if !plan.has_come(again) {
        plan.step = None;
    }
    plan
}

fn set_aside(mut plan: Plan, reason: ReadyReason, step: &str, tries: u8, why: &str) -> Plan {
    let message = format!(
        "{why} Nothing more is done until the spec changes or `kubectl lastcall retry` is run."
    );
    plan.say(Phase::Error, reason, message);
    plan.status.handling = Some(Handling {
        step: step.into(),
        state: HandlingState::Failed,
        tries,
        message: Some(why.into()),
    });
    (plan.step, plan.due) = (None, None);
    plan
}

#[cfg(test)]
mod tests;
