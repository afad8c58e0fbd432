//! The sidecar: installs the hook, follows its own pod, and reports on it: to the controller
//! over the link, and, if it has the rights, to the resource that owns the pod.
//!
//! It runs on one thread and never exits on an error, since a crashing sidecar takes the pod out
//! of its Service. Its tasks share one [`State`](state::State) and wake when it changes.

mod activity;
mod alarm;
mod client;
mod confirm_deletion;
mod install;
mod link;
mod report;
mod socket;
mod state;
mod tunnel;
mod watch;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use kube::{Client, Config};
use lastcall_protocol::Instructions;
use lastcall_protocol::paths::{self, env};
use lastcall_status::Target;
use tracing::{info, warn};

use crate::state::{Shared, State};

/// The pod's end waits for ours, so the last report gets little time. The controller says what we could not.
const LAST_REPORT_TIMEOUT: Duration = Duration::from_secs(1);

/// The watcher starts with the user's container, after us. Until then its silence is not reported.
const WATCHER_START: Duration = Duration::from_secs(15);

const USAGE: &str = "\
Lastcall's sidecar. The webhook injects it; it is not run by hand.

Usage: lastcall-agent            report on this pod until SIGTERM
       lastcall-agent install    only copy the hook into the shared volume";

fn main() -> ExitCode {
    lastcall_daemon::logging::init();
    let plan = std::env::var(env::PLAN).ok();
    let install = || {
        if let Err(error) = install::run(
            Path::new(paths::HOOK_IN_IMAGE),
            Path::new(paths::MOUNT),
            plan.as_deref(),
        ) {
            warn!(
                "cannot install the hook in {}, so nothing will be waited for: {error}",
                paths::MOUNT
            );
        }
    };
    match std::env::args_os()
        .nth(1)
        .as_ref()
        .map(|argument| argument.to_string_lossy())
        .as_deref()
    {
        None => match tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
        {
            Ok(runtime) => runtime.block_on(async {
                let stop = lastcall_daemon::shutdown::requested();
                install();
                run(&parse_plan(plan.as_deref()), stop).await;
            }),
            Err(error) => {
                warn!("cannot start: {error}");
                return ExitCode::FAILURE;
            }
        },
        // As a postStart hook this must not fail: that would kill the sidecar.
        Some("install") => install(),
        Some("--version") => print(concat!("lastcall-agent ", env!("CARGO_PKG_VERSION"))),
        Some("--help") => print(USAGE),
        Some(_) => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

fn print(text: &str) {
    let _reader_has_left = writeln!(io::stdout(), "{text}");
}

async fn run(plan: &Instructions, stop: impl Future<Output = ()>) {
    let mut state = State::new(plan.watch.is_some());
    state.own_grace = plan.run_first.is_empty().then_some(plan.own_grace);
    state.plain_grace = plan.own_grace;
    state.added_grace = plan.deadline;
    let state = Shared::new(state);
    let request = plan.keep_alive.as_ref().and_then(|it| it.request.as_ref());
    let tunnels = request.map(|request| tunnel::Tunnels::new(request.ca.clone()).into());
    tokio::spawn(socket::serve(
        plan.socket(paths::SOCKET),
        state.clone(),
        tunnels,
    ));

    let due = state.clone();
    tokio::spawn(async move {
        tokio::time::sleep(WATCHER_START).await;
        due.send_modify(|state| state.activity.watcher_due = true);
    });

    let pod = match identify() {
        Ok(pod) => pod,
        Err(why) => {
            warn!("cannot tell which pod this is ({why}); the hook still waits and warns");
            return stop.await;
        }
    };
    let client = connect()
        .inspect_err(|why| {
            info!("no access to the API ({why}); the hook still waits and warns, and the controller reports");
        })
        .ok();
    tokio::spawn(link::run(pod.clone(), plan.end_with_owner, state.clone()));
    let reporter = client.map(|client| {
        tokio::spawn(watch::follow(client.clone(), pod.clone(), state.clone()));
        tokio::spawn(confirm_deletion::run(
            client.clone(),
            pod.clone(),
            plan.end_with_owner,
            state.clone(),
        ));
        tokio::spawn(report::renew(state.clone()));
        tokio::spawn(report::run(client, pod, state.clone()))
    });

    stop.await;
    state.send_modify(|state| state.exiting = true);
    let last_report = async {
        link::flushed(&state).await;
        if let Some(reporter) = reporter {
            let _ = reporter.await;
        }
    };
    let _ = tokio::time::timeout(LAST_REPORT_TIMEOUT, last_report).await;
}

fn parse_plan(text: Option<&str>) -> Instructions {
    text.map_or(Ok(Instructions::default()), serde_json::from_str)
        .unwrap_or_else(|error| {
            warn!("{}: {error}; going on with the default plan", env::PLAN);
            Instructions::default()
        })
}

fn identify() -> Result<Target, String> {
    let variable = |name| std::env::var(name).map_err(|error| format!("{name}: {error}"));
    Ok(Target::pod(
        &variable(env::POD_NAMESPACE)?,
        &variable(env::POD_NAME)?,
        &variable(env::POD_UID)?,
    ))
}

fn connect() -> Result<Client, String> {
    let config = Config::incluster().map_err(|error| error.to_string())?;
    client::new(&config).map_err(|error| error.to_string())
}
