//! `kubectl lastcall why`: why a terminal is not serving, how its last pod ended, and what to do.

mod advice;
mod history;
mod obstacle;
mod wanted;

use std::fmt::Write;
use std::process::ExitCode;

use anyhow::{Result, bail};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::Api;
use lastcall_api::reason::{KeepAliveReason, OutcomeReason};
use lastcall_api::{Reason, Truth, names};
use serde::Serialize;

use self::advice::advice;
use self::obstacle::Obstacle;
use self::wanted::Wanted;
use crate::connection::Connection;
use crate::output::{self, Format};
use crate::terminals::{Cache, EventSummary, Informer, Object, Terminal, terminals};
use crate::{duration, listing};

/// The kubelet's Event, which names neither the hook nor the cause.
const FAILED_HOOK: &str = "FailedPreStopHook";

/// What `kubectl lastcall why` takes.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// A terminal, its pod or its workload, as NAME or KIND/NAME
    #[arg(value_name = "TERMINAL")]
    name: String,
    /// Print the explanation in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    summary: String,
    now: Option<String>,
    work: Option<String>,
    /// That its work holds off an eviction.
    #[serde(skip_serializing_if = "Option::is_none")]
    hold: Option<String>,
    /// Why running work is not, or was not, kept from the idle culler.
    #[serde(skip_serializing_if = "Option::is_none")]
    keep_alive: Option<String>,
    /// Kubernetes' own latest complaint about a pod that does not serve.
    warning: Option<String>,
    last_pod: Option<String>,
    last_wait: Option<String>,
    advice: Option<String>,
}

/// Explains every terminal of that name. Exits with 0 if there is something to say.
pub async fn run(args: &Args, connection: &Connection) -> Result<ExitCode> {
    let mut informer = Informer::read(connection, false, false).await?;
    informer.read_workloads().await;
    let Informer { cache, client, .. } = informer;
    let (wanted, now) = (Wanted::new(&args.name), Timestamp::now());
    // Hints must work when pasted, so they repeat a namespace that was given.
    let flag = connection
        .namespace
        .as_ref()
        .map_or_else(String::new, |name| format!(" -n {name}"));
    // Whoever may not read them is told what the rest shows.
    let events = Api::<Event>::default_namespaced(client.clone());
    let events = listing::list(&events, listing::pages(), EventSummary::of).await;
    let events = events.unwrap_or_default();

    let terminals = terminals(&cache, None, now);
    let mut explanations: Vec<_> = (terminals.iter())
        .filter(|terminal| wanted.is_terminal(&cache, terminal))
        .map(|terminal| {
            let history = history::of_terminal(&cache, terminal, &events);
            explain(&cache, terminal, &history, &flag, now)
        })
        .collect();
    if explanations.is_empty() {
        let (name, pods) = (wanted.name, Api::<Pod>::default_namespaced(client.clone()));
        if wanted.is(("Pod", name)) && matches!(pods.get_metadata_opt(name).await, Ok(Some(_))) {
            bail!(
                "pod {name} is not a terminal: it lacks the label {}=true, and no preset selects it",
                names::INJECT_LABEL
            );
        }
        let Some(explanation) = explain_absence(&cache, &wanted, &events, now) else {
            let hint = wanted.hint(terminals.iter().map(|terminal| &*terminal.name));
            bail!(
                "no terminal {} in namespace {}; {hint}",
                args.name,
                client.default_namespace()
            );
        };
        explanations.push(explanation);
    }
    if let Some(format) = args.output {
        format.print(&serde_json::json!({"items": explanations}))?;
    } else {
        output::print(
            &explanations
                .iter()
                .map(Explanation::text)
                .collect::<Vec<_>>()
                .join("\n"),
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

/// For a name that no terminal has now: one that has gone, or a workload with no pod.
fn explain_absence(
    cache: &Cache,
    wanted: &Wanted,
    events: &[EventSummary],
    now: Timestamp,
) -> Option<Explanation> {
    let known = events.iter().map(EventSummary::subject);
    let known = known.chain(cache.objects.values().map(Object::name));
    let mut roots: Vec<_> = known.chain([("Pod", wanted.name)]).collect();
    roots.retain(|&name| wanted.is(name));
    let history = history::of_family(cache, &roots, events);
    let workloads = history::family(cache, &roots);
    let mut explanation = from_events(wanted.name, &history, None, now);
    if let Some(owner) = workloads.iter().find(|it| wanted.is(it.name())) {
        let (kind, name) = owner.name();
        let state = if owner.wants_pods {
            "has no terminal now"
        } else {
            "is scaled to zero"
        };
        explanation.summary = format!("{kind}/{name} {state}.");
    }
    let explanation = explanation.with(obstacle::of_workloads(&workloads, &history));
    let facts = [
        &explanation.now,
        &explanation.last_pod,
        &explanation.last_wait,
    ];
    facts
        .iter()
        .any(|fact| fact.is_some())
        .then_some(explanation)
}

fn explain(
    cache: &Cache,
    terminal: &Terminal,
    history: &[EventSummary],
    flag: &str,
    now: Timestamp,
) -> Explanation {
    let serving = terminal.serving == Truth::True;
    let subject = terminal.owner.as_ref().filter(|_| !terminal.is_a_pod());
    let subject = subject
        .cloned()
        .unwrap_or_else(|| format!("Pod/{}", terminal.name));
    let exit = terminal
        .managed
        .as_ref()
        .and_then(|status| status.last_exit.as_ref());
    let recorded = from_events(&terminal.name, history, exit.map(|exit| exit.time.0), now);
    let exit = exit.map(|exit| dated(&output::message(&exit.message), exit.time.0, now));
    let obstacle = if terminal.pod.is_some() {
        obstacle::of_pod(terminal, history, flag)
    } else {
        obstacle::of_workloads(&history::family(cache, &history::roots(terminal)), history)
    };
    let warning = obstacle::warning(terminal, history).filter(|_| !serving && obstacle.is_none());
    Explanation {
        summary: match (terminal.serving, &terminal.node) {
            (Truth::True, Some(node)) => format!("{subject} is serving, on node {node}."),
            (Truth::True, None) => format!("{subject} is serving."),
            (Truth::False, _) => format!("{subject} is not serving: {}.", terminal.reason),
            (Truth::Unknown, _) => format!("Whether {subject} is serving is not known."),
        },
        now: Some(terminal.message.clone()),
        work: terminal
            .busy_message
            .clone()
            .filter(|_| terminal.busy == Truth::True),
        hold: (terminal.holds_until.zip(terminal.pod.as_deref())).map(|(until, pod)| {
            format!(
                "An eviction waits for the work, until {until:.0} at most. To end the wait: \
                 kubectl lastcall release {}{flag}",
                pod.name()
            )
        }),
        keep_alive: match &terminal.pod {
            Some(pod) => (pod.condition(names::KEPT_ALIVE)).map(|it| output::message(&it.message)),
            None => recorded.keep_alive,
        },
        warning: warning
            .filter(|event| event.reason != FAILED_HOOK)
            .map(|event| dated(&event.message, event.time, now))
            .or(recorded.warning.filter(|_| !serving)),
        // What is happening now is not also history.
        last_pod: exit
            .or(recorded.last_pod)
            .filter(|last| !last.starts_with(&terminal.message)),
        advice: advice(terminal, flag),
        ..recorded
    }
    .with(obstacle)
}

/// What Events say of a terminal. `exited` is when its last pod ended, if its status knows.
fn from_events(
    name: &str,
    history: &[EventSummary],
    exited: Option<Timestamp>,
    now: Timestamp,
) -> Explanation {
    let ours = || history.iter().filter(|event| event.is_ours);
    let says = |event: &EventSummary, reasons: &[Reason]| {
        Reason::parse(&event.reason).is_some_and(|reason| reasons.contains(&reason))
    };
    let endings = [Reason::PodGone, Reason::Completed, Reason::Terminating];
    let endings = ours().filter(|event| says(event, &endings));
    let ending = endings.max_by_key(|event| event.order());
    let ended = exited.or(ending.map(|event| event.time));
    let waits = ours().filter(|event| OutcomeReason::parse(&event.reason).is_some());
    // A pod that is killed reports no wait, and must not be given its predecessor's.
    let wait = waits.max_by_key(|event| event.order()).filter(|wait| {
        let is_anothers =
            |event: &EventSummary| wait.pod().zip(event.pod()).is_some_and(|(a, b)| a != b);
        let mut starts =
            ours().filter(|event| says(event, &[Reason::Ready]) && !is_anothers(event));
        !starts.any(|ready| wait.time < ready.time && Some(ready.time) < ended)
            && !ending.is_some_and(|ending| wait.order() < ending.order() && is_anothers(ending))
    });
    let told = |event: &EventSummary| dated(&event.message, event.time, now);
    let lapses = ours().filter(|event| KeepAliveReason::parse(&event.reason).is_some());
    let failures = history.iter().filter(|it| it.reason == FAILED_HOOK);
    let failure = failures.max_by_key(|event| event.order()).map(|event| {
        // Our hook fails only with the pod's own, and has reported by then.
        let unknown = OutcomeReason::OutcomeUnknown.as_str();
        let message = if wait.is_some_and(|wait| wait.reason != unknown) {
            "A preStop hook of the pod's own failed; its container's log has the cause."
        } else {
            "The preStop hook did not run, or was killed. No hook can start in a container whose \
             working directory has been renamed or removed."
        };
        dated(message, event.time, now)
    });
    Explanation {
        summary: format!("{name} no longer exists."),
        last_pod: ending.map(told),
        last_wait: wait.map(told),
        warning: failure,
        keep_alive: lapses.max_by_key(|event| event.order()).map(told),
        ..Explanation::default()
    }
}

fn dated(message: &str, time: Timestamp, now: Timestamp) -> String {
    format!(
        "{message} ({} ago)",
        duration::short(duration::between(time, now))
    )
}

impl Explanation {
    fn with(mut self, obstacle: Option<Obstacle>) -> Self {
        if let Some(Obstacle { cause, advice }) = obstacle {
            (self.now, self.advice) = (Some(output::message(&cause)), Some(advice));
        }
        self
    }

    fn text(&self) -> String {
        let mut text = format!("{}\n", self.summary);
        for (heading, line) in [
            ("Now:", &self.now),
            ("Work:", &self.work),
            ("Drain:", &self.hold),
            ("Culler:", &self.keep_alive),
            ("Warning:", &self.warning),
            ("Last pod:", &self.last_pod),
            ("Last wait:", &self.last_wait),
            ("To do:", &self.advice),
        ] {
            if let Some(line) = line {
                let _ = writeln!(text, "  {heading:10} {line}");
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const THEN: &str = "2026-01-01T00:00:00Z";

    pub(super) fn managed(status: &Value) -> Terminal {
        let cache = Cache::of(&[
            json!({"apiVersion": "lastcall.dev/v1alpha1", "kind": "ManagedTerminal",
            "metadata": {"name": "ada", "uid": "1"}, "status": status}),
        ]);
        terminals(&cache, None, Timestamp::UNIX_EPOCH).remove(0)
    }

    #[test]
    fn a_terminal_in_error_gets_its_cause_its_past_and_a_command() {
        let terminal = managed(&json!({
            "phase": "Error",
            "conditions": [{"type": "Ready", "status": "False", "reason": "PodsKeepFailing", "message": "Gave\u{1b} up.", "lastTransitionTime": THEN}],
            "lastExit": {"reason": "Exit:3", "message": "Pod ada exited with code 3.", "time": THEN, "podUID": "2"},
        }));
        let event = |reason: &str, is_ours| EventSummary {
            reason: reason.into(),
            message: format!("{reason}, ours: {is_ours}."),
            time: THEN.parse().unwrap(),
            is_ours,
            ..EventSummary::default()
        };
        let history = [
            event("StoppedIdle", true),
            event("WorkFinished", true),
            event("DeadlineReached", false),
        ];
        assert_eq!(
            explain(
                &Cache::default(),
                &terminal,
                &history,
                " -n dev",
                "2026-01-01T00:02:00Z".parse().unwrap()
            )
            .text(),
            "ManagedTerminal/ada is not serving: Error.
  Now:       Gave up.
  Last pod:  Pod ada exited with code 3. (2m ago)
  Last wait: WorkFinished, ours: true. (2m ago)
  To do:     Fix the cause, then run `kubectl lastcall retry ada -n dev`.
"
        );
    }

    #[test]
    fn the_last_wait_is_never_that_of_an_earlier_pod() {
        for (reasons, is_shown) in [
            ("Ready DeadlineReached PodGone", true),
            ("Ready DeadlineReached PodGone Ready", true),
            ("Ready DeadlineReached PodGone Ready PodGone", false),
        ] {
            let event = |(reason, second): (&str, i64)| EventSummary {
                reason: reason.into(),
                message: reason.into(),
                time: Timestamp::from_second(second).unwrap(),
                is_ours: true,
                ..EventSummary::default()
            };
            let history: Vec<_> = reasons.split(' ').zip(0..).map(event).collect();
            let told = from_events("ada", &history, None, Timestamp::UNIX_EPOCH);
            assert_eq!(told.last_wait.is_some(), is_shown, "{reasons}");
        }
    }
}
